"""What all displays share."""

from typing import Any, Self

import numpy as np

from .._types import Axes

ALEATORIC_COLOR, EPISTEMIC_COLOR = "tab:blue", "tab:orange"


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


def label(ax: Axes, x: str, y: str) -> None:
    """Show a user's names as they are, dollar signs too, and keep dates short."""
    from matplotlib import dates

    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    if isinstance(locator := ax.xaxis.get_major_locator(), dates.AutoDateLocator):
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
