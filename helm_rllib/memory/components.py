"""Whitened principal components, so that a policy learns from a faint feature as soon as from a strong one."""

import numpy as np

_RIDGE = 0.1  # of the mean eigenvalue


def fit_components(x: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """[N, D] -> the mean [D], and the map [D, count] from a centred row to its largest components."""
    x = x.astype(np.float64)
    mean = x.mean(axis=0)
    centred = x - mean
    variances, directions = np.linalg.eigh(centred.T @ centred / max(1, len(x) - 1))
    ridge = _RIDGE * variances.mean() or 1.0  # a random policy may see one frame only
    whitening = directions / np.sqrt(variances + ridge)
    return mean.astype(np.float32), whitening[:, -count:].astype(np.float32)
