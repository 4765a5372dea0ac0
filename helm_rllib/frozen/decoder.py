"""Decoder-only language models as a memory: a sliding window behind a start token."""

import abc
from collections.abc import Sequence

import torch
from torch import Tensor

from helm_rllib.frozen.language import Cache, LanguageModel, Window


class Decoder(LanguageModel):
    """These models park spare attention on position 0, so the start token stays there, outside the window.

    Their positions are finite. When they run out, the cache is rebuilt from the last M inputs at positions 1 to M.
    """

    positions: int
    start_keys: list[Tensor]  # per layer, [key heads, 1, head width]
    start_values: list[Tensor]

    @property
    def max_length(self) -> int:
        return self.positions // 2

    def step(self, inputs: Sequence[Tensor], steps: Sequence[Tensor], caches: Sequence[Cache]) -> list[Tensor]:
        windows, positions = [], []
        for x, t, cache in zip(inputs, steps, caches, strict=True):
            last, length = self.positions - 1, cache.length
            position = torch.where(t < last, t + 1, length + (t - last) % (last + 1 - length))
            due = (t >= last) & (position == length)
            if due.any():
                self._rebuild(cache, due, t[due])
            windows.append(Window(cache, t, filled=t + 1))
            windows[-1].store_input(x)
            positions.append(position)
        outputs = self._advance(torch.cat(list(inputs)), torch.cat(positions), windows)
        return list(outputs.split([len(x) for x in inputs]))

    @abc.abstractmethod
    def _advance(self, x: Tensor, positions: Tensor, windows: Sequence[Window]) -> Tensor:
        """All windows' rows, [B, D] at positions [B] -> [B, D]."""

    def _rebuild(self, cache: Cache, rows: Tensor, steps: Tensor) -> None:
        fresh, inputs = self.new_cache(len(steps), cache.length), cache.inputs[rows]
        for position in range(1, cache.length):
            earlier = steps - cache.length + position
            x = inputs[torch.arange(len(steps)), earlier % cache.length]
            filled = torch.full_like(steps, position)
            self._advance(x, filled, [Window(fresh, earlier, filled)])
        cache.keys[:, rows], cache.values[:, rows] = fresh.keys, fresh.values

    def _attend_behind_start(
        self, layer: int, window: Window, query: Tensor, key: Tensor, value: Tensor, cap: float | None = None
    ) -> Tensor:
        """A scaled query [B, key heads, queries per key, W], with key and value [B, key heads, W] -> [B, all of it]."""
        keys, values = window.store(layer, key, value)
        scores = torch.cat([(query * self.start_keys[layer]).sum(dim=-1, keepdim=True), query @ keys.mT], dim=-1)
        if cap:
            scores = scores.div_(cap).tanh_().mul_(cap)
        scores[..., 1:].masked_fill_(window.empty, -torch.inf)
        weights = scores.softmax(dim=-1)
        return torch.addcmul(weights[..., 1:] @ values, weights[..., :1], self.start_values[layer]).flatten(1)
