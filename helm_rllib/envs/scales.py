"""Bringing numbers of any scale to the networks' own. The statistics come from a random policy, and never change."""

import numpy as np

_SOFT_LIMIT = 2.0  # deviations; beyond them a value grows as its logarithm
_NO_REAL_BOUND = 1e6  # times a number's size: envs declare float32's largest where they mean none


def vector_scale(samples: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, list[float]]:
    """From [N, D]. A number that never moved is measured by its bounds, or else by its own size."""
    mean, std = samples.mean(axis=0), samples.std(axis=0)
    size = np.where(mean == 0, 1.0, np.abs(mean))
    with np.errstate(over="ignore"):
        span = high - low
    at_rest = np.where((span > 0) & (span < _NO_REAL_BOUND * size), span / 2, size)
    return {"mean": mean.tolist(), "std": np.where(np.ptp(samples, axis=0) > 0, std, at_rest).tolist()}


def standardised(x: np.ndarray, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """A trained agent goes far beyond what a random one saw, so large values are compressed, and none is clipped."""
    return np.asarray(_SOFT_LIMIT * np.arcsinh((x - mean) / (_SOFT_LIMIT * std)))


def image_scale(least: np.ndarray, most: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, list[float]]:
    """Per channel: what was seen, and as much again on each side, within the bounds. All are [C]."""
    at_rest = np.where(high - low < _NO_REAL_BOUND, high - low, np.maximum(1, np.abs(most)))
    margin = np.where(most > least, most - least, at_rest)
    black, white = np.minimum(least, np.maximum(low, least - margin)), np.maximum(most, np.minimum(high, most + margin))
    return {"black": black.tolist(), "white": np.where(white > black, white, black + 1).tolist()}


def quantised(image: np.ndarray, black: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Numbers [H, W, C] as pixels."""
    return np.asarray(np.rint((image - black) * (255 / (white - black))).clip(0, 255), np.uint8)
