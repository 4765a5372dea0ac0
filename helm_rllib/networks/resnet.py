"""IMPALA's ResNet, with the exploration paper's channels."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.networks.encoder import initialised
from helm_rllib.networks.images import ImageNetwork
from helm_rllib.specs import Entry

_CHANNELS = (16, 32, 32)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.second(self.first(x.relu()).relu()))


class ResNet(ImageNetwork):
    features = 256

    def __init__(self, settings: Any, entry: Entry) -> None:
        super().__init__(settings, entry)
        self.stages = nn.Sequential()
        for before, after in zip((self.channels, *_CHANNELS), _CHANNELS, strict=False):
            pooled = nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(3, stride=2, padding=1)
            self.stages.append(nn.Sequential(*pooled, _Residual(after), _Residual(after)))
        cells = math.prod(math.ceil(side / 2 ** len(_CHANNELS)) for side in self.sides)
        self.linear = initialised(nn.Linear(cells * _CHANNELS[-1], self.features))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.linear(self.stages(self.planes(x)).relu().flatten(1)))
