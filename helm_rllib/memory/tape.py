"""`memory.method: tape`: the embeddings of an episode's first steps, in order. The policy learns when to read which."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

_HEADS = 2
_RATE = 12.0  # Adam moves every weight about as fast, and at that pace attention would take too long to sharpen
_NEIGHBOURS = 2.0  # steps, as a deviation: what is learned for one step is shared with those near it
_CLOCK_GAIN, _EMBEDDING_GAIN = 8.0, 3.0  # beside the 256 features of the policy's own encoder


@dataclass(frozen=True)
class TapeShape:
    """A history is the clock, the present frame's `components`, and then `length` places."""

    length: int
    components: int

    @property
    def written(self) -> int:
        """A place has the larger half. With more components, learning failed on some seeds."""
        return math.ceil(self.components / 2)

    @property
    def width(self) -> int:
        return 1 + self.components + self.length * self.written


class Tape:
    """The tapes of a group of envs. They change in place."""

    def __init__(self, statistics: Mapping[str, np.ndarray], envs: int, length: int) -> None:
        self._mean = statistics["bag_mean"]
        self._whitening = statistics["bag_whitening"]
        self._tapes = np.zeros((envs, length, TapeShape(length, self._whitening.shape[1]).written), np.float32)

    def step(self, _keys: Sequence[bytes], embeddings: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Embeddings [B, E] -> the histories [B, width]. The clock stops at the last place."""
        envs, length, written = self._tapes.shape
        present = (embeddings - self._mean) @ self._whitening
        self._tapes[ages == 0] = 0
        rows = np.flatnonzero(ages < length)
        self._tapes[rows, ages[rows]] = present[rows, -written:]
        clocks = np.minimum(ages, length - 1)
        return np.concatenate([clocks[:, None], present, self._tapes.reshape(envs, -1)], axis=1, dtype=np.float32)


class TapeReader(nn.Module):
    """Attention over the places written so far, by the clock alone. Each head starts near their mean."""

    def __init__(self, shape: TapeShape) -> None:
        super().__init__()
        self._shape = shape
        self.features = shape.length + shape.components + _HEADS * shape.written
        self.scores = nn.Parameter(0.01 * torch.randn(_HEADS, shape.length, shape.length))  # by head, clock and place
        steps = torch.arange(shape.length)
        gaps = steps[:, None] - steps
        sharing = torch.exp(-0.5 * (gaps / _NEIGHBOURS) ** 2)
        self.sharing = nn.Buffer(_RATE * sharing * (sharing > 1e-6), persistent=False)  # subnormal numbers are slow
        self.is_ahead = nn.Buffer(gaps < 0, persistent=False)

    def attention(self, clock: Tensor) -> Tensor:
        """[...] -> [..., heads, place]. Smoothing the whole table would be cubic in its length."""
        scores = torch.einsum("...c,hcp->...hp", self.sharing[clock], self.scores)
        return scores.masked_fill(self.is_ahead[clock].unsqueeze(-2), -torch.inf).softmax(dim=-1)

    def forward(self, history: Tensor) -> Tensor:
        """[..., width] -> the clock, one-hot, the present frame, and what each head read, [..., features]."""
        shape = self._shape
        clock, present, tape = history.split([1, shape.components, shape.length * shape.written], dim=-1)
        clock = clock[..., 0].long()
        read = self.attention(clock) @ tape.unflatten(-1, (shape.length, -1))
        clock = nn.functional.one_hot(clock, shape.length).float()
        return torch.cat([_CLOCK_GAIN * clock, _EMBEDDING_GAIN * present, _EMBEDDING_GAIN * read.flatten(-2)], dim=-1)
