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
