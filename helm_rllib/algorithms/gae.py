"""Generalised advantage estimation (Schulman et al., 2016)."""

import numpy as np


def advantages_of(
    rewards: np.ndarray, values: np.ndarray, last_value: float, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Over one piece of an episode. [T], [T] -> [T]."""
    errors = (rewards + gamma * np.append(values[1:], last_value) - values).tolist()
    for t in reversed(range(len(errors) - 1)):
        errors[t] += gamma * gae_lambda * errors[t + 1]
    return np.array(errors)
