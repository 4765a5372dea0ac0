"""`memory.method: gru` (Cho et al., 2014)."""

import torch
from torch import Tensor, nn

from helm_rllib.config.memory import GruSettings
from helm_rllib.memory.core import Core, scan


class Gru(Core):
    Settings = GruSettings

    def __init__(self, settings: GruSettings, inputs: int) -> None:
        super().__init__(settings, inputs)
        self.cell = nn.GRUCell(inputs, settings.hidden_size)
        self.features = self.state_size = settings.hidden_size

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = self.cell(x, state)
        return state, state

    def unroll(self, x: Tensor, stored: Tensor, restart: Tensor | None, gradient_steps: int) -> tuple[Tensor, Tensor]:
        """The inputs' part of the gates is one product for all steps, and so is its gradient."""
        gates = nn.functional.linear(x, self.cell.weight_ih, self.cell.bias_ih)
        return scan(self._advance, gates, stored, restart, gradient_steps)

    def _advance(self, gates: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        sizes = [2 * self.state_size, self.state_size]
        x_gates, x_content = gates.split(sizes, dim=1)
        own_gates, own_content = nn.functional.linear(state, self.cell.weight_hh, self.cell.bias_hh).split(sizes, dim=1)
        read, keep = (x_gates + own_gates).sigmoid().chunk(2, dim=1)
        state = torch.lerp(torch.addcmul(x_content, read, own_content).tanh(), state, keep)
        return state, state
