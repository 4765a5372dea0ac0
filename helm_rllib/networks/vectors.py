"""The encoder of a frozen model's embedding."""

from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.networks.encoder import Encoder, initialised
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
