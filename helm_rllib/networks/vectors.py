"""The encoders of vectors: a frozen model's embedding, and an env's own numbers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.config.plug_ins import is_plug_in
from helm_rllib.networks.encoder import Encoder, build_encoder, initialised
from helm_rllib.specs import Entry


class EmbeddingNetwork(Encoder):
    """The last layer of `small_cnn`, on standardised frozen features in place of its convolutions'."""

    features = 256
    is_rowwise = True

    def __init__(self, settings: Any, entry: Entry) -> None:
        super().__init__(settings, entry)
        self.linear = initialised(nn.Linear(entry.shape[0], self.features))
        self.norm = nn.LayerNorm(self.features)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.norm(self.linear(x)))


class VectorNetwork(Encoder):
    """Two layers, on standardised numbers and one-hot labels."""

    features = 128
    is_rowwise = True

    def __init__(self, settings: Any, entry: Entry) -> None:
        super().__init__(settings, entry)
        self.first = initialised(nn.Linear(entry.shape[0], self.features))
        self.second = initialised(nn.Linear(self.features, self.features))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(self.first(x).relu()))


def build_frame_encoder(name: str, settings: Mapping[str, Any], entry: Entry) -> Encoder:
    """The built-in names are of networks for images, so for a vector they all mean `VectorNetwork`."""
    if entry.kind == "vector" and not is_plug_in(name):
        return VectorNetwork(None, entry)
    return build_encoder(name, settings, entry)
