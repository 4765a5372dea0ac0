"""One recorded step for several clients. A CUDA graph has fixed addresses, so their caches are copied to its own."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from helm_rllib.frozen.attention import Cache

_ALIGNMENT = 256  # bytes; CUDA's fastest kernels need each tensor to start on such a boundary


def padded(rows: int) -> int:
    """The next power of two, so that a few graphs serve every batch."""
    return 1 << (rows - 1).bit_length()


def _rings(cache: Cache) -> list[Tensor]:
    """Views of the keys, the values and the inputs, each as [layers, heads, B, M, width]."""
    return [cache.keys, cache.values, cache.inputs[None, None]]


def _shapes(like: Cache, rows: int) -> list[tuple[int, ...]]:
    return [(*ring.shape[:2], rows, *ring.shape[3:]) for ring in _rings(like)]


def _sizes(like: Cache, rows: int) -> list[int]:
    """The bytes that each ring takes on the stage."""
    exact = (math.prod(shape) * ring.itemsize for shape, ring in zip(_shapes(like, rows), _rings(like), strict=True))
    return [_ALIGNMENT * math.ceil(size / _ALIGNMENT) for size in exact]


class Stage:
    """`size` bytes, taken on first use. The joint caches of every batch size and length overlap in them."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._memory: list[Tensor] = []
        self._joint: dict[tuple[int, int], Cache] = {}

    def twin(self) -> "Stage":
        """The same bytes for another model, whose graphs go when it does. A stage holds nothing between steps."""
        twin = Stage(self._size)
        twin._memory = self._memory
        return twin

    def groups(self, caches: Sequence[Cache]) -> list[list[int]]:
        """The caches' indices, in groups of one length that fit together. One that fits with no other is alone."""
        groups: list[list[int]] = []
        rows = 0
        for index in sorted(range(len(caches)), key=lambda index: caches[index].length):
            cache = caches[index]
            rows += cache.rows
            is_alike = bool(groups) and caches[groups[-1][0]].length == cache.length
            if is_alike and sum(_sizes(cache, padded(rows))) <= self._size:
                groups[-1].append(index)
            else:
                groups.append([index])
                rows = cache.rows
        return groups

    def join(self, caches: Sequence[Cache]) -> Cache:
        """A cache whose first rows are copies of these. Its other rows hold anything; no row affects another."""
        sizes = [cache.rows for cache in caches]
        rows = sum(sizes)
        joint = self._cache(caches[0], padded(rows))
        for ring, *own_rings in zip(_rings(joint), *map(_rings, caches), strict=True):
            for share, own_ring in zip(ring[:, :, :rows].split(sizes, dim=2), own_rings, strict=True):
                share.copy_(own_ring)
        return joint

    @staticmethod
    def hand_back(joint: Cache, steps: Tensor, caches: Sequence[Cache]) -> None:
        """Copy to each cache the one place in each row that a step has changed. `steps` is [all their rows]."""
        sizes = [cache.rows for cache in caches]
        rows = torch.arange(len(steps), device=steps.device)
        places = steps % joint.length
        targets = [(rows[: len(own_places)], own_places) for own_places in places.split(sizes)]
        for ring, *own_rings in zip(_rings(joint), *map(_rings, caches), strict=True):
            newest = ring[:, :, rows, places].split(sizes, dim=2)
            for own_ring, (own_rows, own_places), own in zip(own_rings, targets, newest, strict=True):
                own_ring[:, :, own_rows, own_places] = own

    def _cache(self, like: Cache, rows: int) -> Cache:
        if (rows, like.length) not in self._joint:
            with torch.inference_mode(False):  # later calls write to it, in whichever mode
                if not self._memory:
                    self._memory.append(torch.empty(self._size, dtype=torch.uint8, device=like.keys.device))
                sizes = _sizes(like, rows)
                parts = zip(self._memory[0][: sum(sizes)].split(sizes), _shapes(like, rows), _rings(like), strict=True)
                keys, values, inputs = (
                    part.view(ring.dtype)[: math.prod(shape)].view(shape) for part, shape, ring in parts
                )
                self._joint[rows, like.length] = Cache(keys, values, inputs[0, 0])
        return self._joint[rows, like.length]
