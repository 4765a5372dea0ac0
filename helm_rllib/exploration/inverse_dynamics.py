"""NGU's controllable state: an embedding that is trained to tell which action led from one frame to the next."""

from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.exploration.transitions import Transitions
from helm_rllib.networks.distinct import on_rows
from helm_rllib.networks.images import image_network, initialised

WIDTH = 32
ADAM: dict[str, Any] = {"betas": (0.0, 0.95), "eps": 6e-6, "weight_decay": 1e-5}  # P2's, and NGU's L2 weight


class InverseDynamics(nn.Module):
    def __init__(self, encoder: str, height: int, width: int, actions: int) -> None:
        super().__init__()
        network = image_network(encoder, height, width)
        self.embed = nn.Sequential(network, initialised(nn.Linear(network.features, WIDTH), gain=1.0))
        self.classify = nn.Sequential(nn.Linear(2 * WIDTH, 128), nn.ReLU(), nn.Linear(128, actions))

    def forward(self, steps: Transitions) -> Tensor:
        """The cross-entropy of each action, [N]."""
        both = on_rows(self.embed, steps.frames, torch.cat([steps.before, steps.after]))
        logits = self.classify(torch.cat(both.chunk(2), dim=1))
        return nn.functional.cross_entropy(logits, steps.actions, reduction="none")
