"""A memory: a GRU whose gate sees the input alone (Feng et al., 2024)."""

import torch
from pydantic import Field
from torch import Tensor, nn

from helm_rllib.extend import Core


class MinGRU(Core):
    class Settings(Core.Settings):
        hidden_size: int = Field(default=128, ge=1)

    def __init__(self, settings: Settings, inputs: int) -> None:
        super().__init__(settings, inputs)
        self.state_size = self.features = settings.hidden_size
        self.linear = nn.Linear(inputs, 2 * settings.hidden_size)

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        gate, content = self.linear(x).chunk(2, dim=1)
        state = torch.lerp(state, content, gate.sigmoid())
        return state, state
