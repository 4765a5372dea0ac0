"""`patch_cnn`: its first layer reads whitened patches that do not overlap."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.networks.images import ImageNetwork
from helm_rllib.specs import Entry

_SIDE = 8
_RIDGE = 0.1  # of the mean eigenvalue
_LEAST_RIDGE = 16.0  # in squared grey levels, for an env whose random play shows almost nothing
_FRAMES_AT_ONCE = 64


class PatchCNN(ImageNetwork):
    """Walls and floors hold nearly all of a frame's variance. Whitened, a small or rare object counts as much."""

    features = 256

    def __init__(self, settings: Any, entry: Entry) -> None:
        super().__init__(settings, entry)
        stride = 1 if max(self.sides) <= 64 else 2
        cells = [max(0, math.ceil((side / _SIDE - 3) / stride)) + 1 for side in self.sides]
        self._grid = [3 + stride * (count - 1) for count in cells]  # so that no pixel is left out
        width = _SIDE * _SIDE * self.channels
        self.centre = nn.Buffer(torch.full((width,), 128.0))
        self.whitening = nn.Buffer(torch.eye(width) / 128)
        self.embed = nn.Linear(width, 32)
        self.conv = nn.Conv2d(32, 64, 3, stride=stride)
        self.linear = nn.Linear(math.prod(cells) * 64, self.features)
        self.norm = nn.LayerNorm(self.features)

    def forward(self, x: Tensor) -> Tensor:
        """Floats are taken as they are."""
        patches, weight = self._patches(x), self.embed.weight
        if not x.is_floating_point():
            weight = weight @ self.whitening  # far less work than whitening each patch
            patches = patches.to(weight.dtype).sub_(self.centre.to(weight.dtype))  # whole numbers, exact in bfloat16
        x = nn.functional.linear(patches, weight, self.embed.bias).relu_()
        x = self.conv(x.permute(0, 3, 1, 2)).relu_().permute(0, 2, 3, 1)
        return torch.relu(self.norm(self.linear(x.flatten(1)).float()))

    def fit(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        """The statistics of `adopt`, from uint8 [N, H, W, C]. The whitening is symmetric (ZCA)."""
        count, sums, scatter = 0, torch.zeros_like(self.centre).double(), torch.zeros_like(self.whitening).double()
        for part in torch.from_numpy(frames).split(_FRAMES_AT_ONCE):
            patches = self._patches(part).flatten(0, 2).double()
            count += len(patches)
            sums += patches.sum(dim=0)
            scatter += patches.T @ patches
        centre = (sums / count).round()
        variances, directions = torch.linalg.eigh(scatter / count - torch.outer(sums, sums) / count**2)
        ridge = max(_RIDGE * float(variances.mean()), _LEAST_RIDGE)
        whitening = directions / (variances + ridge).sqrt() @ directions.T
        return {"centre": centre.float().numpy(), "whitening": whitening.float().numpy()}

    def adopt(self, statistics: Mapping[str, np.ndarray]) -> None:
        self.centre.copy_(torch.tensor(statistics["centre"]))
        self.whitening.copy_(torch.tensor(statistics["whitening"]))

    def _patches(self, x: Tensor) -> Tensor:
        """[N, H, W, C] -> [N, rows, columns, 64 C], in the same units."""
        if list(x.shape[1:3]) != self.sides:
            x = self.planes(x.float()).permute(0, 2, 3, 1)
        rows, columns = self._grid
        below, right = _SIDE * rows - self.sides[0], _SIDE * columns - self.sides[1]
        if below or right:
            x = nn.functional.pad(x, (0, 0, 0, right, 0, below))
        return x.reshape(len(x), rows, _SIDE, columns, -1).transpose(2, 3).flatten(3)


def whiten_patches(network: nn.Module, image: str, statistics: Mapping[str, np.ndarray]) -> None:
    """Give each `PatchCNN` within the network the statistics of that image, if they have been fitted."""
    prefix = patch_prefix(image)
    fitted = {key.removeprefix(prefix): array for key, array in statistics.items() if key.startswith(prefix)}
    for part in network.modules() if fitted else ():
        if isinstance(part, PatchCNN):
            part.adopt(fitted)


def patch_prefix(image: str) -> str:
    return f"{image}_patch_"
