"""The history of a group of envs: what the frozen language model makes of their episodes so far."""

import hashlib
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from helm_rllib.frozen.devices import sent_to
from helm_rllib.frozen.language import LanguageModel
from helm_rllib.frozen.tokens import TokenTable
from helm_rllib.memory.bridge import apply_bridge, standardise

_MAX_REMEMBERED = 8192


def reach(layers: int, length: int) -> int:
    """How many of the newest steps can affect a history: each layer looks `length` - 1 steps further back."""
    return layers * (length - 1) + 1


class History:
    """One client's cache and statistics. The output is standardised and whitened as far as they say."""

    def __init__(
        self, model: LanguageModel, statistics: Mapping[str, Tensor], envs: int, length: int, tokens: TokenTable | None
    ) -> None:
        self.model, self._tokens = model, tokens
        self._remembered: dict[bytes, Tensor] = {}
        self.statistics = {name: tensor.to(model.device) for name, tensor in statistics.items()}
        self.cache = model.new_cache(envs, length)

    def bridge(self, embeddings: Tensor) -> Tensor:
        """[B, E] -> [B, D]. Vocabulary attention costs as much as the model's step, so its results are remembered."""
        if self._tokens is None:
            return apply_bridge(sent_to(embeddings, self.model.device), self.statistics)
        if len(self._remembered) > _MAX_REMEMBERED:
            self._remembered.clear()
        keys = [hashlib.sha256(row.tobytes()).digest() for row in embeddings.numpy()]
        if new := {key: row for row, key in enumerate(keys) if key not in self._remembered}:
            x = apply_bridge(sent_to(embeddings[list(new.values())], self.model.device), self.statistics, self._tokens)
            self._remembered.update(zip(new, x, strict=True))
        return torch.stack([self._remembered[key] for key in keys])

    def finish(self, output: Tensor) -> Tensor:
        fitted = self.statistics
        if "history_mean" in fitted:
            output = standardise(output, fitted["history_mean"], fitted["history_std"])
        if "history_whitening" in fitted:
            output = (output - fitted["history_centre"]) @ fitted["history_whitening"]
        return output


@torch.no_grad()
def advance(histories: Sequence[History], embeddings: Sequence[Tensor], steps: Sequence[Tensor]) -> list[Tensor]:
    """One step of several histories of one model, as one batch. Each: [B, E], [B] -> [B, D]."""
    model = histories[0].model
    inputs = [each.bridge(x) for each, x in zip(histories, embeddings, strict=True)]
    outputs = model.step(inputs, steps, [each.cache for each in histories])
    return [each.finish(output) for each, output in zip(histories, outputs, strict=True)]
