"""`memory.method: bag`: the sum of the whitened embeddings of an episode's distinct frames.

It has no sense of order, so it is the control that any claim for a language model must beat.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from helm_rllib.memory.components import fit_components
from helm_rllib.networks.distinct import FirstVisits

_DIVISOR = 4.0
# Of a history's root mean square. Where frames never repeat, the sum would grow until the policy saw nothing else.
_LARGEST = 2.0


def fit_bag(embeddings: np.ndarray, components: int) -> dict[str, np.ndarray]:
    """The statistics of `Bag`, from a random policy's embeddings [N, E]. Each distinct one counts once."""
    mean, whitening = fit_components(np.unique(embeddings, axis=0), components)
    return {"bag_mean": mean, "bag_whitening": whitening}


def bounded(sums: np.ndarray, divisor: float) -> np.ndarray:
    """[B, C] over the divisor, or over more where a row would be too large."""
    sizes = np.sqrt(np.square(sums).mean(axis=1, keepdims=True))
    return np.asarray(sums / np.maximum(divisor, sizes / _LARGEST))


class Bag:
    """The sums of a group of envs. They change in place."""

    def __init__(self, statistics: Mapping[str, np.ndarray], envs: int) -> None:
        self._mean = statistics["bag_mean"]
        self._whitening = statistics["bag_whitening"]
        self._sums = np.zeros((envs, self._whitening.shape[1]), np.float32)
        self._visits = FirstVisits(envs)

    def step(self, keys: Sequence[bytes], embeddings: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Each env's frame, as its key and its embedding [B, E] -> the histories [B, components]."""
        self._sums[ages == 0] = 0
        is_new = self._visits.step(keys, ages)
        self._sums[is_new] += (embeddings[is_new] - self._mean) @ self._whitening
        return bounded(self._sums, _DIVISOR)
