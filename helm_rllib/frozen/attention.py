"""Attention of one new step over a static key/value cache."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helm_rllib.frozen.devices import cpu_kernels


@dataclass
class Cache:
    """The last M steps of B episodes, as rings: step t of an episode is in place t mod M. It changes in place."""

    keys: Tensor  # [layers, heads, B, M, head width]
    values: Tensor  # the same
    inputs: Tensor  # [B, M, D]
    graph: Callable[[Tensor, Tensor], Tensor] | None = None  # on CUDA, the recorded step on these tensors
    # If it is a list, each layer adds its mean attention over the heads to each place, [B, M]. That is slow.
    attention: list[Tensor] | None = None

    @property
    def rows(self) -> int:
        return self.inputs.shape[0]

    @property
    def length(self) -> int:
        return self.inputs.shape[1]


class Window:
    """One step of some episodes that share a cache.

    `steps` [B] is the step number within each episode, and `filled` [B] how many of the newest places hold this
    episode, the current step included.
    """

    def __init__(self, cache: Cache, steps: Tensor, filled: Tensor) -> None:
        self.cache, self.steps, self._filled = cache, steps, filled
        length, device = cache.length, steps.device
        self._rows, self._places = torch.arange(len(steps), device=device), steps % length
        is_plain = cache.keys.dtype == torch.float16 or cache.attention is not None
        self._kernels = None if is_plain else cpu_kernels(device)
        if self._kernels:
            self._kernels.use_torchs_threads()
            stored = torch.int16 if cache.keys.dtype == torch.bfloat16 else torch.float32
            self._rings = cache.keys.view(stored).numpy(), cache.values.view(stored).numpy()
        else:
            self._ages = ((self._places[:, None] - torch.arange(length, device=device)) % length)[:, None]
            self._empty = self._ages >= filled[:, None, None]  # [B, 1, M]

    def store_input(self, x: Tensor) -> None:
        self.cache.inputs[self._rows, self._places] = x

    def attend(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        *,
        by_age: Tensor | None = None,
        start: Tensor | None = None,
        cap: float | None = None,
    ) -> Tensor:
        """Store key and value [B, H, W], then attend with the scaled query [B, H, G, W]. -> [B, H x G x W].

        Args:
            by_age: [H, B, M], added to the scores. With it, empty places take attention too, and give zeros.
            start: [H, 2, W], a key and a value that are always in view.
            cap: scores are squashed to within it.
        """
        if self._kernels:
            with self._kernels.PARALLEL:
                return self._attend_compiled(self._kernels, layer, query, key, value, by_age, start, cap)
        keys, values = self.cache.keys[layer], self.cache.values[layer]
        query, key, value = (part.transpose(0, 1) for part in (query, key, value))
        keys[:, self._rows, self._places] = key.to(keys.dtype)
        values[:, self._rows, self._places] = value.to(values.dtype)
        scores, length = _product(query, keys.mT).masked_fill_(self._empty, 0), self.cache.length
        if by_age is not None:
            scores += by_age[:, :, None].gather(3, self._ages.expand(len(by_age), -1, -1, -1))
        if start is not None:
            scores = torch.cat([scores, (query * start[:, None, :1]).sum(dim=-1, keepdim=True)], dim=-1)
        if cap:
            scores = scores.div_(cap).tanh_().mul_(cap)
        if by_age is None:
            scores[..., :length].masked_fill_(self._empty, -torch.inf)
        weights = scores.softmax(dim=-1)
        attended = _product(weights[..., :length].masked_fill_(self._empty, 0), values)
        if self.cache.attention is not None:
            self.cache.attention.append(weights[..., :length].mean(dim=(0, 2)))
        if start is not None:
            attended.addcmul_(weights[..., length:], start[:, None, 1:])
        return attended.transpose(0, 1).flatten(1)

    def _attend_compiled(
        self,
        kernels: Any,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        by_age: Tensor | None,
        start: Tensor | None,
        cap: float | None,
    ) -> Tensor:
        rows, heads, _, width = query.shape
        attended = np.empty(query.shape, np.float32)
        kernels.attend(
            *(np.ascontiguousarray(part.numpy()) for part in (query, key, value)),
            *(ring[layer] for ring in self._rings),
            *(np.ascontiguousarray(part.numpy()) for part in (self.steps, self._filled)),
            np.empty((heads, rows, 0), np.float32) if by_age is None else by_age.numpy(),
            np.empty((heads, 0, width), np.float32) if start is None else start.numpy(),
            float(cap or 0),
            attended,
        )
        return torch.from_numpy(attended.reshape(rows, -1))


@functools.cache
def _has_mixed_product(dtype: torch.dtype, gpu: torch.device) -> bool:
    return dtype == torch.float16 or (dtype == torch.bfloat16 and torch.cuda.get_device_capability(gpu) >= (8, 0))


def _product(x: Tensor, stored: Tensor) -> Tensor:
    """[H, B, G, I] x [H, B, I, O], summed in float32 whatever the cache holds."""
    if stored.is_cuda and _has_mixed_product(stored.dtype, stored.device):
        product = torch.bmm(x.to(stored.dtype).flatten(0, 1), stored.flatten(0, 1), out_dtype=torch.float32)
        return product.unflatten(0, x.shape[:2])
    return x @ stored.float()


def per_window(attend: Callable[[Window, Tensor], Tensor], windows: Sequence[Window], rows: Tensor) -> Tensor:
    """Apply `attend` to each window's share of `rows`."""
    if len(windows) == 1:
        return attend(windows[0], rows)
    parts = rows.split([len(window.steps) for window in windows])
    return torch.cat([attend(window, part) for window, part in zip(windows, parts, strict=True)])
