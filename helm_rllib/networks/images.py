"""Trainable image networks: frames [B, H, W, 3] -> features [B, D]."""

import math

import torch
from torch import Tensor, nn

_MIN_SIDE = 20  # what the two convolutions need
_MAX_SIDE = 256  # beyond it the linear layer would grow past 15M weights
_CNNS = {"small_cnn": ((32, 64), 256), "helm_cnn": ((64, 128), 1024), "helm_small_cnn": ((16, 32), 256)}
_RESNET_CHANNELS = (16, 32, 32)


def initialised(layer: nn.Linear | nn.Conv2d, gain: float = 2**0.5, xavier: bool = False) -> nn.Module:
    (nn.init.xavier_uniform_ if xavier else nn.init.orthogonal_)(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


class ImageNetwork(nn.Module):
    """uint8 frames are scaled to [0, 1]; floats are taken as they are."""

    features: int

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self._enlarge = math.ceil(_MIN_SIDE / min(height, width))
        self._shrink = [math.ceil(side * self._enlarge / _MAX_SIDE) for side in (height, width)]
        self.sides = [side * self._enlarge // by for side, by in zip((height, width), self._shrink, strict=True)]

    def _planes(self, images: Tensor) -> Tensor:
        x = images.permute(0, 3, 1, 2)
        x = x if x.is_floating_point() else x.float().div_(255)
        if self._enlarge > 1:
            x = nn.functional.interpolate(x, scale_factor=self._enlarge)
        return nn.functional.avg_pool2d(x, self._shrink) if max(self._shrink) > 1 else x


class TwoConvolutions(ImageNetwork):
    """P1's have Xavier's initialisation and no LayerNorm."""

    def __init__(self, height: int, width: int, channels: tuple[int, int], features: int, like_p1: bool) -> None:
        super().__init__(height, width)
        self.features, cells = features, math.prod(((side - 8) // 4 + 1 - 4) // 2 + 1 for side in self.sides)
        self.conv1 = initialised(nn.Conv2d(3, channels[0], 8, stride=4), xavier=like_p1)
        self.conv2 = initialised(nn.Conv2d(*channels, 4, stride=2), xavier=like_p1)
        self.linear = initialised(nn.Linear(cells * channels[1], features), xavier=like_p1)
        self.norm = nn.Identity() if like_p1 else nn.LayerNorm(features)

    def forward(self, images: Tensor) -> Tensor:
        x = self.conv2(self.conv1(self._planes(images)).relu()).relu()
        return torch.relu(self.norm(self.linear(x.flatten(1))))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.second(self.first(x.relu()).relu()))


class ResNet(ImageNetwork):
    """IMPALA's, with P2's channels."""

    features = 256

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        self.stages = nn.Sequential()
        for before, after in zip((3, *_RESNET_CHANNELS), _RESNET_CHANNELS, strict=False):
            pooled = nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(3, stride=2, padding=1)
            self.stages.append(nn.Sequential(*pooled, _Residual(after), _Residual(after)))
        cells = math.prod(math.ceil(side / 2 ** len(_RESNET_CHANNELS)) for side in self.sides)
        self.linear = initialised(nn.Linear(cells * _RESNET_CHANNELS[-1], self.features))

    def forward(self, images: Tensor) -> Tensor:
        return torch.relu(self.linear(self.stages(self._planes(images)).relu().flatten(1)))


def image_network(name: str, height: int, width: int) -> ImageNetwork:
    if name == "resnet":
        return ResNet(height, width)
    return TwoConvolutions(height, width, *_CNNS[name], like_p1=name != "small_cnn")
