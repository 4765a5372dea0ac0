"""Running statistics as buffers, so that they travel and are saved with the weights."""

import math

import torch
from torch import Tensor, nn


def sums_of(values: Tensor, repeats: Tensor | None = None) -> Tensor:
    """The count, sum and sum of squares over the first axis, which add up across learners. [N, ...] -> [3, ...]."""
    values = values.double()
    weights = values.new_ones(len(values)) if repeats is None else repeats.double()
    return torch.stack(
        [torch.tensordot(weights, x, dims=1) for x in (torch.ones_like(values), values, values.square())]
    )


class RunningMoments(nn.Module):
    """The mean and variance of all values so far. With a `horizon`, the past never weighs more than so many."""

    def __init__(self, shape: tuple[int, ...] = (), horizon: float = math.inf) -> None:
        super().__init__()
        self._horizon = horizon
        # A prior of variance 1 that weighs next to nothing keeps the first, all-zero, batches from dividing by zero.
        self.count = nn.Buffer(torch.tensor(1e-4 if math.isinf(horizon) else 0.0))
        self.mean = nn.Buffer(torch.zeros(shape))
        self.variance = nn.Buffer(torch.ones(shape))

    @property
    def std(self) -> Tensor:
        return (self.variance + (1e-8 if math.isinf(self._horizon) else 1e-30)).sqrt()

    @property
    def spread(self) -> Tensor:
        """A deviation within the mean's rounding is no signal, and is not magnified."""
        return torch.maximum(self.std, 1e-4 * self.mean.abs())

    def standardise(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.spread

    def add(self, sums: Tensor) -> None:
        """From `sums_of`."""
        if (count := float(sums[0].flatten()[0])) == 0:
            return
        mean = sums[1].to(self.mean.device) / count
        variance = (sums[2].to(self.mean.device) / count - mean.square()).clamp_min(0)
        before = min(float(self.count), self._horizon)
        share, shift = count / (before + count), mean - self.mean
        self.variance.copy_((1 - share) * (self.variance + share * shift.square()) + share * variance)
        self.mean.add_(share * shift)
        self.count.fill_(before + count)
