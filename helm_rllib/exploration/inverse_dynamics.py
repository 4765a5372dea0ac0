"""An embedding of what the agent controls: it is trained to tell which action led from one frame to the next."""

import torch
from torch import Tensor, nn

from helm_rllib.exploration.transitions import Transitions
from helm_rllib.networks.actions import Choices, output_count
from helm_rllib.networks.encoder import Encoded, Encoder, initialised
from helm_rllib.specs import ActionSpec


class InverseDynamics(nn.Module):
    def __init__(self, encoder: Encoder, actions: ActionSpec, width: int) -> None:
        super().__init__()
        self._actions = actions
        self.embed = Encoded(encoder, initialised(nn.Linear(encoder.features, width), gain=1.0))
        self.classify = nn.Sequential(nn.Linear(2 * width, 128), nn.ReLU(), nn.Linear(128, output_count(actions)))

    def forward(self, steps: Transitions) -> Tensor:
        """The cross-entropy of each action, or for a Box its mean squared error, [N]."""
        both = self.embed.on_rows(steps.frames, torch.cat([steps.before, steps.after]))
        logits = self.classify(torch.cat(both.chunk(2), dim=1))
        if self._actions.kind == "box":
            return torch.square(logits - steps.actions).mean(dim=1)
        return -Choices(self._actions, logits).logp(steps.actions)
