"""The ways in which the papers normalise a bonus. Each keeps its statistics in buffers."""

import torch
from torch import Tensor

from helm_rllib.networks.moments import RunningMoments

# Errors shrink by orders of magnitude, so statistics over all time would soon flatten the bonus.
ROLLING_STEPS = 10_000
_MOMENTUM = 0.9


class Normaliser(RunningMoments):
    """`add` takes a batch's sums, and `standardise` then gives its normalised bonuses."""


class Rolling(Normaliser):
    def __init__(self) -> None:
        super().__init__(horizon=ROLLING_STEPS)


class WithinBatches(Rolling):
    """For an error that falls as its network learns: centred on the batch, with a rolling mean of batches' variances.

    A rolling variance would count the fall itself, and a rolling mean would lag it and turn the bonus into a penalty.
    """

    def add(self, sums: Tensor) -> None:
        if count := float(sums[0]):
            self.mean.copy_(sums[1] / count)
            super().add(sums)


class Uncentred(Normaliser):
    """E3B's: divided by the deviation of all bonuses so far."""

    def standardise(self, x: Tensor) -> Tensor:
        return x / self.spread


class MovingAverages(Normaliser):
    """DEIR's: each batch's own mean and variance enter moving averages."""

    def __init__(self) -> None:
        super().__init__(horizon=ROLLING_STEPS)

    def add(self, sums: Tensor) -> None:
        count, total, squares = sums.to(self.mean.device)
        if count == 0:
            return
        mean = total / count
        share = 1 - _MOMENTUM if self.count else 1.0
        self.mean.lerp_(mean.float(), share)
        self.variance.lerp_(torch.clamp_min(squares / count - mean.square(), 0).float(), share)
        self.count.add_(count)
