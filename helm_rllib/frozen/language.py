"""What every frozen language model offers: one step at a time, on a key/value cache."""

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.frozen.tokens import TokenTable


@dataclass
class Cache:
    """The last M steps of B episodes, as rings: step t of an episode is in place t mod M. It changes in place."""

    keys: Tensor  # [layers, B, heads, M, head width]
    values: Tensor  # the same
    inputs: Tensor  # [B, M, D]

    @property
    def length(self) -> int:
        return self.inputs.shape[1]


@dataclass
class Window:
    """One step of some episodes that share a cache."""

    cache: Cache
    steps: Tensor  # [B], the step number within each episode
    filled: Tensor  # [B], how many of the newest places hold this episode, the current step included

    def __post_init__(self) -> None:
        length, device = self.cache.length, self.steps.device
        self._rows = torch.arange(len(self.steps), device=device)
        self._places = self.steps % length
        self.ages = (self._places[:, None] - torch.arange(length, device=device)) % length  # [B, M]
        self.empty = (self.ages >= self.filled[:, None])[:, None, None, :]  # [B, 1, 1, M]

    def store_input(self, x: Tensor) -> None:
        self.cache.inputs[self._rows, self._places] = x

    def store(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Write [B, heads, head width] each, and give the layer's rings."""
        keys, values = self.cache.keys[layer], self.cache.values[layer]
        keys[self._rows, :, self._places] = key
        values[self._rows, :, self._places] = value
        return keys, values


def per_window(attend: Callable[[Window, Tensor], Tensor], windows: Sequence[Window], rows: Tensor) -> Tensor:
    """Apply `attend` to each window's share of `rows`."""
    parts = rows.split([len(window.steps) for window in windows])
    return torch.cat([attend(window, part) for window, part in zip(windows, parts, strict=True)])


class LanguageModel(nn.Module, abc.ABC):
    """A causal transformer that is fed embeddings. Each layer attends to the last M steps of an episode."""

    fingerprint: float

    def __init__(self, tokens: TokenTable, layers: int, heads: int, head_width: int, device: torch.device) -> None:
        """`heads` counts those of keys and values."""
        super().__init__()
        self.width = tokens.width
        self.layers, self.heads, self.head_width, self.device = layers, heads, head_width, device
        self.token_mean, self.token_std = tokens.moments()

    @staticmethod
    def check_settings(config: Mapping[str, Any], supported: Mapping[str, Any]) -> None:
        for key, value in supported.items():
            if config.get(key, value) != value:
                raise ValueError(f"its {key} is {config[key]!r}, and only {value!r} is supported")

    @property
    def max_length(self) -> int | None:
        """The longest window that the model can hold, if there is a limit."""
        return None

    def cache_bytes(self, rows: int, length: int) -> int:
        return 4 * rows * length * (2 * self.layers * self.heads * self.head_width + self.width)

    def new_cache(self, rows: int, length: int) -> Cache:
        keys = torch.zeros(self.layers, rows, self.heads, length, self.head_width, device=self.device)
        return Cache(keys, torch.zeros_like(keys), torch.zeros(rows, length, self.width, device=self.device))

    @abc.abstractmethod
    def step(self, inputs: Sequence[Tensor], steps: Sequence[Tensor], caches: Sequence[Cache]) -> list[Tensor]:
        """Advance several caches in one batch. Per cache: inputs [B, D], steps [B] -> outputs [B, D].

        `steps` is each row's step number within its episode, so step 0 is a reset, and repeating a step changes
        nothing. The linear layers see all rows together; attention runs per cache.
        """
