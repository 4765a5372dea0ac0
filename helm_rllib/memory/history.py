"""The history of a group of envs: what the frozen language model makes of their episodes so far."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from helm_rllib.frozen.language import LanguageModel
from helm_rllib.memory.bridge import apply_bridge, standardise


def reach(layers: int, length: int) -> int:
    """How many of the newest steps can affect a history: each layer looks `length` - 1 steps further back."""
    return layers * (length - 1) + 1


class History:
    """One client's cache and statistics. The output is standardised once `history_mean` has been fitted."""

    def __init__(self, model: LanguageModel, statistics: Mapping[str, Tensor], envs: int, length: int) -> None:
        self.model = model
        self.statistics = {name: tensor.to(model.device) for name, tensor in statistics.items()}
        self.cache = model.new_cache(envs, length)

    def finish(self, output: Tensor) -> Tensor:
        if "history_mean" not in self.statistics:
            return output
        return standardise(output, self.statistics["history_mean"], self.statistics["history_std"])


@torch.no_grad()
def advance(histories: Sequence[History], embeddings: Sequence[Tensor], steps: Sequence[Tensor]) -> list[Tensor]:
    """One step of several histories of one model, as one batch. Each: [B, E], [B] -> [B, D]."""
    model = histories[0].model
    inputs = [apply_bridge(x.to(model.device), each.statistics) for each, x in zip(histories, embeddings, strict=True)]
    outputs = model.step(inputs, [t.to(model.device) for t in steps], [each.cache for each in histories])
    return [each.finish(output) for each, output in zip(histories, outputs, strict=True)]
