"""What the built-in image networks share: frames of any size become planes of a size that they can take."""

import math
from typing import Any

from torch import Tensor, nn

from helm_rllib.networks.encoder import Encoder
from helm_rllib.specs import Entry

_MIN_SIDE = 20  # what two convolutions need
_MAX_SIDE = 256  # beyond it the linear layer would grow past 15M weights


class ImageNetwork(Encoder):
    """uint8 frames are scaled to [0, 1]; floats are taken as they are."""

    is_rowwise = True

    def __init__(self, settings: Any, entry: Entry) -> None:
        super().__init__(settings, entry)
        height, width, self.channels = entry.shape
        self._enlarge = math.ceil(_MIN_SIDE / min(height, width))
        self._shrink = [math.ceil(side * self._enlarge / _MAX_SIDE) for side in (height, width)]
        self.sides = [side * self._enlarge // by for side, by in zip((height, width), self._shrink, strict=True)]

    def planes(self, images: Tensor) -> Tensor:
        """[N, H, W, C] -> [N, C, *sides]."""
        x = images.permute(0, 3, 1, 2)
        x = x if x.is_floating_point() else x.float().div_(255)
        if self._enlarge > 1:
            x = nn.functional.interpolate(x, scale_factor=self._enlarge)
        return nn.functional.avg_pool2d(x, self._shrink) if max(self._shrink) > 1 else x
