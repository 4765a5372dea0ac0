"""`memory.method: tape`: the embeddings of an episode's first steps, in order. The policy learns when to read which."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

_RATE = 12.0  # Adam moves every weight about as fast, and at that pace attention would take too long to sharpen
_NEIGHBOURS = 2.0  # steps, as a deviation: what is learned for one step is shared with those near it
_CLOCK_GAIN, _READ_GAIN = 4.0, 2.0  # beside the 256 features of the present frame


def tape_width(length: int, components: int) -> int:
    return 1 + length * components


class Tape:
    """The tapes of a group of envs. They change in place."""

    def __init__(self, statistics: Mapping[str, np.ndarray], envs: int, length: int) -> None:
        self._mean = statistics["bag_mean"]
        self._whitening = statistics["bag_whitening"]
        self._tapes = np.zeros((envs, length, self._whitening.shape[1]), np.float32)

    def step(self, _keys: Sequence[bytes], embeddings: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Embeddings [B, E] -> the clock, then the tape, [B, `tape_width`]. The clock stops at the last place."""
        envs, length, _ = self._tapes.shape
        self._tapes[ages == 0] = 0
        rows = np.flatnonzero(ages < length)
        self._tapes[rows, ages[rows]] = (embeddings[rows] - self._mean) @ self._whitening
        clocks = np.minimum(ages, length - 1).astype(np.float32)
        return np.concatenate([clocks[:, None], self._tapes.reshape(envs, -1)], axis=1)


class TapeReader(nn.Module):
    """Attention over the places written so far, by the clock alone. It starts as their mean."""

    def __init__(self, length: int, width: int) -> None:
        """`width` is `tape_width`."""
        super().__init__()
        self.features = length + (width - 1) // length
        self.scores = nn.Parameter(torch.zeros(length, length))  # by clock and place
        steps = torch.arange(length)
        gaps = steps[:, None] - steps
        sharing = torch.exp(-0.5 * (gaps / _NEIGHBOURS) ** 2)
        self.sharing = nn.Buffer(_RATE * sharing * (sharing > 1e-6), persistent=False)  # subnormal numbers are slow
        self.is_ahead = nn.Buffer(gaps < 0, persistent=False)

    def attention(self) -> Tensor:
        """[clock, place]."""
        return (self.sharing @ self.scores).masked_fill(self.is_ahead, -torch.inf).softmax(dim=1)

    def forward(self, history: Tensor) -> Tensor:
        """[..., `tape_width`] -> the clock, one-hot, then what was read, [..., features]."""
        length = len(self.scores)
        clock = nn.functional.one_hot(history[..., 0].long(), length).float()
        read = (clock @ self.attention())[..., None, :] @ history[..., 1:].unflatten(-1, (length, -1))
        return torch.cat([_CLOCK_GAIN * clock, _READ_GAIN * read[..., 0, :]], dim=-1)
