"""Stores for the embeddings of an episode."""

from collections import Counter, deque

import numpy as np
import torch
from torch import Tensor


class EpisodicMemory:
    """The newest `capacity` embeddings of one episode. Equal ones share a row, so a query costs per distinct one."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._order: deque[int] = deque()  # the row of each entry, oldest first
        self._row_of: dict[bytes, int] = {}
        self._free: list[int] = []
        self._used = 0
        self._rows = np.empty((0, 0))
        self._squared_norms = np.empty(0)
        self._counts = np.empty(0, dtype=np.int64)

    def __len__(self) -> int:
        return len(self._order)

    def add(self, embedding: np.ndarray) -> None:
        if len(self._order) == self._capacity:
            oldest = self._order.popleft()
            self._counts[oldest] -= 1
            if self._counts[oldest] == 0:
                del self._row_of[self._rows[oldest].tobytes()]
                self._squared_norms[oldest] = np.inf
                self._free.append(oldest)
        key = embedding.tobytes()
        if (row := self._row_of.get(key)) is None:
            row = self._row_of[key] = self._free.pop() if self._free else self._new_row(embedding)
            self._rows[row], self._squared_norms[row], self._counts[row] = embedding, embedding @ embedding, 0
        self._counts[row] += 1
        self._order.append(row)

    def _new_row(self, like: np.ndarray) -> int:
        if self._used == len(self._rows):
            size = min(self._capacity, max(16, 2 * self._used))
            self._rows = np.resize(self._rows, (size, len(like))).astype(like.dtype, copy=False)
            self._squared_norms, self._counts = np.resize(self._squared_norms, size), np.resize(self._counts, size)
        self._used += 1
        return self._used - 1

    def nearest(self, embedding: np.ndarray, neighbours: int) -> np.ndarray:
        """Squared distances to the nearest entries, ascending; fewer if the memory holds fewer."""
        if not self._order:
            return np.empty(0)
        rows = np.arange(self._used)
        if self._used > 2 * neighbours:
            # |r|^2 - 2 r.e is quick but cancels badly, so it only rules out rows beyond its rounding error.
            norms = self._squared_norms[: self._used]
            rough = norms - 2 * (self._rows[: self._used] @ embedding)
            kth = np.partition(rough, neighbours - 1)[neighbours - 1]
            error = 32 * np.finfo(embedding.dtype).eps * (norms + embedding @ embedding)
            rows = np.flatnonzero(rough <= kth + error)
        differences = self._rows[rows] - embedding
        distances = np.einsum("ne,ne->n", differences, differences).astype(np.float64)
        return np.sort(distances.repeat(np.minimum(self._counts[rows], neighbours)))[:neighbours]


class OneHotMemory:
    """As `EpisodicMemory` on a one-hot code of each distinct embedding, of which there may be any number."""

    def __init__(self, capacity: int) -> None:
        self._order: deque[bytes] = deque(maxlen=capacity)
        self._counts: Counter[bytes] = Counter()

    def add(self, embedding: np.ndarray) -> None:
        if len(self._order) == self._order.maxlen:
            self._counts[self._order[0]] -= 1
        self._order.append(key := embedding.tobytes())
        self._counts[key] += 1

    def nearest(self, embedding: np.ndarray, neighbours: int) -> np.ndarray:
        return 2.0 * (np.arange(min(neighbours, len(self._order))) >= self._counts[embedding.tobytes()])


class EpisodeRings:
    """The newest `capacity` embeddings of each env's episode, in one tensor that grows as they come."""

    def __init__(self, envs: int, width: int, capacity: int) -> None:
        self._capacity = capacity
        self._added = np.zeros(envs, np.int64)
        self.embeddings = torch.zeros(envs, min(16, capacity), width)

    def clear(self, is_cleared: np.ndarray) -> None:
        self._added[is_cleared] = 0

    def of(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """The embeddings [R, M, D] of these envs, and which of the M places hold one [R, M]."""
        counts = torch.from_numpy(np.minimum(self._added[rows], self._capacity))
        places = max(1, int(counts.max()))
        return self.embeddings[rows, :places], torch.arange(places) < counts[:, None]

    def add(self, rows: np.ndarray, embeddings: Tensor) -> None:
        size = self.embeddings.shape[1]
        if size < self._capacity and self._added[rows].max() >= size:
            self.embeddings = torch.nn.functional.pad(self.embeddings, (0, 0, 0, min(size, self._capacity - size)))
        self.embeddings[rows, self._added[rows] % self._capacity] = embeddings
        self._added[rows] += 1
