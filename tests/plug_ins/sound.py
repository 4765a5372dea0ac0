"""Plug-ins that use what the examples do not."""

import numpy as np
import torch
from torch import nn

from helm_rllib.extend import Bonus, Encoder


class Odometer(Bonus):
    """The change of `info["position"]` since the last due step, and a count of all steps."""

    class Settings(Bonus.Settings):
        reads = "position"
        gain: float = 1.0

    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.steps = nn.Buffer(torch.zeros(()))

    def scorer(self, envs):
        last = np.zeros(envs)

        def score(step):
            bonus = np.full(envs, 99.0)  # between strides, which must not count
            for row, position in zip(step.due, step.info, strict=True):
                bonus[row], last[row] = self.settings.gain * abs(position[0] - last[row]), position[0]
            return bonus

        return score

    def score(self, steps, records, total):
        if total:
            self.steps += total(torch.tensor(len(steps)))
        return super().score(steps, records, total)


class FrozenNorm(Bonus):
    class Settings(Bonus.Settings):
        image_encoder: str

    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.weights = nn.Buffer(torch.ones(task.frozen_features))

    def scorer(self, envs):
        return lambda step: np.square(step.frozen) @ self.weights.numpy()


class Normed(Encoder):
    """It has BatchNorm, dropout, a frozen layer and one that is never used."""

    features = 16

    def __init__(self, settings, entry):
        super().__init__(settings, entry)
        self.fixed = nn.Linear(int(np.prod(entry.shape)), 32).requires_grad_(False)
        self.rest = nn.Sequential(nn.BatchNorm1d(32), nn.Dropout(0.1), nn.Linear(32, 16))
        self.unused = nn.Linear(2, 2)
        self.rows = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        assert x.dtype == torch.uint8
        self.rows += len(x) * self.training
        return self.rest(self.fixed(x.flatten(1) / 255))
