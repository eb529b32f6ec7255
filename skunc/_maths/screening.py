"""Pick the promising columns of a wide table."""

import numpy as np


def likeliest(inputs: np.ndarray, values: np.ndarray, most: int) -> np.ndarray:
    """Pick the columns whose value or size goes most with some centred values."""
    if inputs.shape[1] <= most:
        return np.arange(inputs.shape[1])
    strengths = sum(
        np.sum((values.T @ (part - part.mean(0))) ** 2, 0) / (part.var(0) + 1e-12)
        for part in (inputs, np.abs(inputs))
    )
    return np.argsort(-strengths)[:most]
