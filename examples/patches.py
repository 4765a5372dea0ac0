"""An encoder: it embeds each square patch of the frame, and mixes the patches by a linear layer."""

import torch
from pydantic import Field
from torch import Tensor, nn

from helm_rllib.extend import Encoder, Entry


class Patches(Encoder):
    class Settings(Encoder.Settings):
        side: int = Field(default=8, ge=1)
        filters: int = Field(default=32, ge=1)

    features = 128
    is_rowwise = True  # so equal frames of a batch are encoded once

    def __init__(self, settings: Settings, entry: Entry) -> None:
        super().__init__(settings, entry)
        height, width, channels = entry.shape
        patches = (height // settings.side) * (width // settings.side)
        self.embed = nn.Conv2d(channels, settings.filters, settings.side, stride=settings.side)
        self.mix = nn.Sequential(nn.Linear(patches * settings.filters, self.features), nn.LayerNorm(self.features))

    def forward(self, x: Tensor) -> Tensor:
        patches = self.embed(x.permute(0, 3, 1, 2) / 255).relu()
        return torch.relu(self.mix(patches.flatten(1)))
