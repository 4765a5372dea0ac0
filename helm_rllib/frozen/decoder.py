"""Decoder-only language models as a memory: a sliding window behind a start token."""

import abc
from collections.abc import Sequence

import torch
from torch import Tensor

from helm_rllib.frozen.attention import Cache, Window
from helm_rllib.frozen.language import LanguageModel


class Decoder(LanguageModel):
    """These models park spare attention on position 0, so the start token stays there, outside the window.

    Their positions are finite. When they run out, the cache is rebuilt from the last M inputs at positions 1 to M.
    """

    positions: int
    starts: list[Tensor]  # per layer, the start token's key and value: [key heads, 2, head width]

    @property
    def max_length(self) -> int:
        return self.positions // 2

    def step(self, inputs: Sequence[Tensor], steps: Sequence[Tensor], caches: Sequence[Cache]) -> list[Tensor]:
        for t, cache in zip(steps, caches, strict=True):
            if (due := (t >= self.positions - 1) & (self._position(t, cache.length) == cache.length)).any():
                self._rebuild(cache, due.to(self.device), t[due].to(self.device))
        return super().step(inputs, steps, caches)

    def advance(self, inputs: Sequence[Tensor], steps: Sequence[Tensor], caches: Sequence[Cache]) -> Tensor:
        windows = [Window(cache, t, filled=t + 1) for t, cache in zip(steps, caches, strict=True)]
        for window, x in zip(windows, inputs, strict=True):
            window.store_input(x)
        positions = [self._position(window.steps, window.cache.length) for window in windows]
        return self._advance(torch.cat(list(inputs)), torch.cat(positions), windows)

    def _position(self, steps: Tensor, length: int) -> Tensor:
        last = self.positions - 1
        return torch.where(steps < last, steps + 1, length + (steps - last) % (last + 1 - length))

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
        cache.keys[:, :, rows], cache.values[:, :, rows] = fresh.keys, fresh.values
