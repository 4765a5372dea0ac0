"""Networks of two convolutions and a linear layer."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from helm_rllib.networks.encoder import initialised
from helm_rllib.networks.images import ImageNetwork
from helm_rllib.specs import Entry


class SmallCNN(ImageNetwork):
    features = 256
    filters: ClassVar[tuple[int, int]] = (32, 64)
    is_helms: ClassVar[bool] = False  # the memory paper's have Xavier's initialisation and no LayerNorm

    def __init__(self, settings: Any, entry: Entry) -> None:
        super().__init__(settings, entry)
        first, second = self.filters
        cells = math.prod(((side - 8) // 4 + 1 - 4) // 2 + 1 for side in self.sides)
        self.conv1 = initialised(nn.Conv2d(self.channels, first, 8, stride=4), xavier=self.is_helms)
        self.conv2 = initialised(nn.Conv2d(first, second, 4, stride=2), xavier=self.is_helms)
        self.linear = initialised(nn.Linear(cells * second, self.features), xavier=self.is_helms)
        self.norm = nn.Identity() if self.is_helms else nn.LayerNorm(self.features)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv2(self.conv1(self.planes(x)).relu()).relu()
        return torch.relu(self.norm(self.linear(x.flatten(1))))


class HelmCNN(SmallCNN):
    features = 1024
    filters = (64, 128)
    is_helms = True


class HelmSmallCNN(SmallCNN):
    filters = (16, 32)
    is_helms = True
