"""`memory.method: lstm`."""

import torch
from torch import Tensor, nn

from helm_rllib.config.memory import LstmSettings
from helm_rllib.memory.core import Core, scan


class Lstm(Core):
    """The state is the hidden vector, and then the cell's."""

    Settings = LstmSettings

    def __init__(self, settings: LstmSettings, inputs: int) -> None:
        super().__init__(settings, inputs)
        self.cell = nn.LSTMCell(inputs, settings.hidden_size)
        self.features = settings.hidden_size
        self.state_size = 2 * settings.hidden_size

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, memory = self.cell(x, state.chunk(2, dim=1))
        return hidden, torch.cat([hidden, memory], dim=1)

    def unroll(self, x: Tensor, stored: Tensor, restart: Tensor | None, gradient_steps: int) -> tuple[Tensor, Tensor]:
        """The inputs' part of the gates is one product for all steps, and so is its gradient."""
        gates = nn.functional.linear(x, self.cell.weight_ih, self.cell.bias_ih + self.cell.bias_hh)
        return scan(self._advance, gates, stored, restart, gradient_steps)

    def _advance(self, gates: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, memory = state.chunk(2, dim=1)
        write, keep, content, show = torch.addmm(gates, hidden, self.cell.weight_hh.T).chunk(4, dim=1)
        memory = keep.sigmoid() * memory + write.sigmoid() * content.tanh()
        hidden = show.sigmoid() * memory.tanh()
        return hidden, torch.cat([hidden, memory], dim=1)
