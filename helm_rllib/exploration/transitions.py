"""Fresh steps, as the bonus networks read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Transitions:
    """N steps that point into tables of distinct frames and captions."""

    frames: Tensor  # uint8 [U, H, W, 3]
    before: Tensor  # [N], the frame that the action was taken in
    after: Tensor  # [N], the frame that it led to
    actions: Tensor  # [N]
    captions: Tensor  # word codes [C, W], padded with zeros
    caption: Tensor  # [N], that of `after`

    def __len__(self) -> int:
        return len(self.actions)

    def subset(self, steps: Tensor) -> "Transitions":
        return replace(self, **{name: getattr(self, name)[steps] for name in ("before", "after", "actions", "caption")})


def padded(codes: Sequence[Sequence[int]]) -> np.ndarray:
    """int64 [C, W], with at least one zero after each row's words."""
    table = np.zeros((len(codes), 1 + max(map(len, codes), default=0)), np.int64)
    for row, words in zip(table, codes, strict=True):
        row[: len(words)] = words
    return table
