"""Rewards in units of the discounted return's running deviation, as P1's code trains on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn


class RunningMoments(nn.Module):
    """The mean and variance of all values so far. They are buffers, so they travel and are saved with the weights."""

    def __init__(self) -> None:
        super().__init__()
        # A prior of variance 1 that weighs next to nothing keeps the first, all-zero, batches from dividing by zero.
        self.count = nn.Buffer(torch.tensor(1e-4))
        self.mean = nn.Buffer(torch.zeros(()))
        self.variance = nn.Buffer(torch.ones(()))

    @property
    def std(self) -> float:
        return float(self.variance + 1e-8) ** 0.5

    def add(self, values: np.ndarray) -> None:
        count, mean, variance = float(self.count), float(self.mean), float(self.variance)
        share, shift = len(values) / (count + len(values)), float(values.mean()) - mean
        self.variance.copy_(torch.tensor((1 - share) * (variance + share * shift**2) + share * float(values.var())))
        self.mean.copy_(torch.tensor(mean + share * shift))
        self.count.add_(len(values))


class DiscountedReturns:
    """R <- gamma R + r along each episode, carried across the cuts between batches."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self._open: dict[str, float] = {}

    def __call__(self, pieces: Sequence[tuple[str, np.ndarray]]) -> np.ndarray:
        """One batch's (episode id, rewards [T]) -> all their steps' returns."""
        before, self._open, returns = self._open, {}, []
        for episode, rewards in pieces:
            total = self._open.get(episode, before.get(episode, 0.0))
            for reward in rewards.tolist():
                returns.append(total := self._gamma * total + reward)
            self._open[episode] = total
        return np.array(returns)
