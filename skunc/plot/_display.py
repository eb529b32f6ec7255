"""What all displays share."""

from typing import Any, Self

import numpy as np

from skunc._types import Axes

ALEATORIC_COLOR, EPISTEMIC_COLOR = "tab:blue", "tab:orange"
# An outlier lies two ranges beyond all but this share of the values.
_OUTER_SHARE = 0.05


class Display:
    def plot(self, ax: Axes = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        self : object
            The display, with ``ax_`` and ``figure_``.
        """
        self.ax_ = _new_axes() if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(self.ax_)
        return self

    def _draw(self, ax: Axes) -> None:
        raise NotImplementedError


def _new_axes() -> Axes:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "skunc.plot needs matplotlib. Install it with: pip install matplotlib, or "
            'in a clone of skunc: pip install ".[plot]"'
        ) from error
    return pyplot.subplots(layout="constrained")[1]


def flat(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.size != len(array):
        raise ValueError(
            f"Expected one value per row; got shape {array.shape}. With several "
            "targets, pass one target's column to from_predictions."
        )
    return array.ravel()


def name_of(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


def as_text(name: object) -> str | None:
    """Keep matplotlib from reading a legend entry as maths, or as one to hide."""
    if name is None:
        return None
    text = str(name).replace("$", r"\$")
    return " " * text.startswith("_") + text


def label(ax: Axes, x: str, y: str) -> None:
    """Show a user's names as they are, dollar signs too, and keep dates short."""
    from matplotlib import dates

    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    if isinstance(locator := ax.xaxis.get_major_locator(), dates.AutoDateLocator):
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def show_bulk(ax: Axes, points: tuple[Any, Any], lines: list[np.ndarray]) -> None:
    """Show the lines and the ordinary points. Others become arrows at the edge."""
    x, y = flat(points[0]), flat(points[1]).astype(float)
    shown = np.concatenate([*lines, without_outliers(y)])
    low, high = np.nanmin(shown), np.nanmax(shown)
    if np.any((y < low) | (y > high)):
        for rows, edge, marker in [(y < low, low, "v"), (y > high, high, "^")]:
            ax.scatter(x[rows], np.full(rows.sum(), edge), 20, "0.3", marker=marker)
        ax.set_ylim(low - (high - low) / 20, high + (high - low) / 20)


def without_outliers(values: np.ndarray) -> np.ndarray:
    low, high = np.nanquantile(values, [_OUTER_SHARE, 1 - _OUTER_SHARE])
    margin = 2 * (high - low) or np.inf
    return values[(values >= low - margin) & (values <= high + margin)]
