"""A language model's token embeddings E, [V, D]."""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

_CHUNK = 8192


class TokenTable:
    """E as stacked clusters, each a table [V_i, d_i] times an optional projection [d_i, D].

    For Transformer-XL's adaptive embedding that is a seventh of the numbers, and of the work, of the whole matrix.
    """

    def __init__(self, clusters: Sequence[tuple[Tensor, Tensor | None]]) -> None:
        self._clusters = [(table.float(), None if to is None else to.float()) for table, to in clusters]
        self._sizes = [len(table) for table, _ in clusters]
        self.width = next(last.shape[1] for last in reversed(self._clusters[0]) if last is not None)

    def __len__(self) -> int:
        return sum(self._sizes)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for cluster in self._clusters for part in cluster if part is not None)

    def to(self, device: torch.device) -> "TokenTable":
        return TokenTable([(table.to(device), None if to is None else to.to(device)) for table, to in self._clusters])

    def rows(self, ids: Tensor) -> Tensor:
        """[N] -> [N, D]."""
        if len(ids) and not 0 <= int(ids.min()) <= int(ids.max()) < len(self):
            raise IndexError(f"token ids must be below {len(self)}")
        ids = ids.to(self._clusters[0][0].device)
        rows, start = torch.empty(len(ids), self.width, device=ids.device), 0
        for table, projection in self._clusters:
            inside = (ids >= start) & (ids < start + len(table))
            rows[inside] = _projected(table[ids[inside] - start], projection)
            start += len(table)
        return rows

    def scores(self, queries: Tensor) -> Tensor:
        """queries @ E.T. [B, D] -> [B, V]."""
        parts = [(queries if to is None else queries @ to.T) @ table.T for table, to in self._clusters]
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def mix(self, weights: Tensor) -> Tensor:
        """weights @ E. [B, V] -> [B, D]."""
        shares = zip(weights.split(self._sizes, dim=1), self._clusters, strict=True)
        return torch.stack([_projected(share @ table, projection) for share, (table, projection) in shares]).sum(dim=0)

    @functools.cached_property
    def norms(self) -> Tensor:
        """[V]."""
        return torch.cat([chunk.norm(dim=1) for chunk in self._chunks()])

    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean and deviation of each feature over all tokens, [D] each."""
        sums = torch.stack([torch.stack([x.sum(0), x.square().sum(0)]) for x in map(Tensor.double, self._chunks())])
        mean, mean_square = sums.sum(dim=0) / len(self)
        return mean.float(), ((mean_square - mean.square()) * len(self) / (len(self) - 1)).clamp_min(0).sqrt().float()

    def _chunks(self) -> Iterator[Tensor]:
        return (_projected(chunk, to) for table, to in self._clusters for chunk in table.split(_CHUNK))


def _projected(x: Tensor, projection: Tensor | None) -> Tensor:
    return x if projection is None else x @ projection
