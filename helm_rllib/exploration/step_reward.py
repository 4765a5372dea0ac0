"""A reward that every step pays says nothing, yet the errors of learning its value would drown a bonus."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from helm_rllib.config.algorithms import AlgorithmSettings, PPOSettings
from helm_rllib.exploration.pipeline import Learners


class StepReward(nn.Module):
    """It takes a constant c off each step, and c / (1 - gamma) off a terminal one.

    Every value then falls by c / (1 - gamma), so the best policy stays (Ng et al., 1999). c is what all steps of the
    first iteration paid, or 0 if they differed or an episode terminated.
    """

    def __init__(self, algorithm: AlgorithmSettings) -> None:
        super().__init__()
        self._gamma = algorithm.gamma
        ends_at_limits = isinstance(algorithm, PPOSettings) and not algorithm.bootstrap_time_limits
        self.amount = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.is_settled = nn.Buffer(torch.tensor(algorithm.gamma == 1 or ends_at_limits))

    def forward(
        self, rewards: Sequence[np.ndarray], terminated: Sequence[bool], learners: Learners
    ) -> list[np.ndarray]:
        """By piece of an episode. All learners call it together."""
        if not self.is_settled:
            every = np.concatenate(rewards)
            extremes = torch.tensor([every.max(), -every.min(), any(terminated)], dtype=torch.float64)
            most, minus_least, has_terminated = learners.largest(extremes).tolist()
            self.amount.fill_(most if most == -minus_least and not has_terminated else 0)
            self.is_settled.fill_(True)
        amount = float(self.amount)
        if not amount:
            return list(rewards)
        shifted = [piece - amount for piece in rewards]
        for piece, is_terminal in zip(shifted, terminated, strict=True):
            piece[-1] -= is_terminal * amount * self._gamma / (1 - self._gamma)
        return shifted
