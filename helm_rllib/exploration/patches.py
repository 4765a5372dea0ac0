"""`novelty` of exact pixels: new frames, and new sightings. A sighting is a patch of 8 by 8 pixels at its place.

Frames alone are too easily new: an agent can put one object down in ever new places. Sightings alone give no reason to
carry it, since they ignore which things are seen together.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.exploration.base import Scorer, Step, Total
from helm_rllib.networks.distinct import FirstVisits

SIDE = 8
_SLOT_BITS = 18
SLOTS = 2**_SLOT_BITS
_MEMORY = 800  # episodes, after which a sighting's count has fallen to 1 / e
_LEAST_SHARE = 0.03  # so a sighting is worth at most 34 common ones
_DECAY = 0.95  # of a running mean, per iteration


class Sightings:
    """Numbers a frame's sightings, below `SLOTS`, by a multiply-shift hash that is the same in every process."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        height, width, channels = shape
        rows, columns = math.ceil(height / SIDE), math.ceil(width / SIDE)
        self.count = rows * columns
        self._padding = ((0, 0), (0, rows * SIDE - height), (0, columns * SIDE - width), (0, 0))
        words = SIDE * channels // 4  # in one line of a patch
        draw = np.random.PCG64(0).random_raw
        self._factors = np.asarray(draw((rows, SIDE, columns, words)))
        self._offsets = np.asarray(draw((rows, columns)))

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [B, H, W, C] -> [B, count]."""
        if np.any(self._padding):
            frames = np.pad(frames, self._padding)
        words = np.ascontiguousarray(frames).reshape(len(frames), -1).view(np.uint32).reshape(-1, *self._factors.shape)
        sums = np.einsum("brycw,rycw->brc", words.astype(np.uint64), self._factors) + self._offsets
        return np.asarray(sums >> np.uint64(64 - _SLOT_BITS), np.int64).reshape(len(frames), -1)


class EpisodeSightings:
    """What each env's episode has shown. It changes in place."""

    def __init__(self, envs: int) -> None:
        self._seen = np.zeros((envs, SLOTS), bool)

    def add(self, rows: np.ndarray, sightings: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Which sightings [R, P] of those envs [R] are new. An age [R] of 0 begins an episode."""
        self._seen[rows[ages == 0]] = False
        is_new: np.ndarray = ~self._seen[rows[:, None], sightings]
        self._seen[rows[:, None], sightings] = True
        return is_new


class Rarity(nn.Module):
    """A sighting's worth: one over the share of recent episodes that found it."""

    def __init__(self) -> None:
        super().__init__()
        self.episodes = nn.Buffer(torch.zeros(()))
        self.finds = nn.Buffer(torch.zeros(SLOTS))

    def forward(self, sightings: Tensor) -> Tensor:
        shares = self.finds[sightings.to(self.finds.device)] / self.episodes.clamp_min(1)
        return (shares.clamp_max(1) + _LEAST_SHARE).reciprocal()

    def add(self, found: Tensor, begun: Tensor, total: Total) -> None:
        """The sightings [N] that were new in their episodes, and the number of episodes that began."""
        begun = total(begun).to(self.episodes)
        kept = torch.exp(-begun / _MEMORY)
        self.episodes.mul_(kept).add_(begun)
        self.finds.mul_(kept).add_(total(found.bincount(minlength=SLOTS)).to(self.finds))
        self.finds.masked_fill_(self.finds < 1e-6, 0)  # subnormal numbers are slow


class PatchNovelty(nn.Module):
    """The sum of two parts, each divided by its running mean: 1 for a new frame, and the worth of its new sightings."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._sightings_of = Sightings(shape)
        self.rarity = Rarity()
        self.steps = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.sums = nn.Buffer(torch.zeros(2, dtype=torch.float64))

    def scorer(self, envs: int) -> Scorer:
        """A record is the two parts, whether an episode's first action led here, and each sighting, or -1 if old."""
        visits = FirstVisits(envs)
        episodes = EpisodeSightings(envs)

        def score(step: Step) -> np.ndarray:
            records = np.zeros((envs, 3 + self._sightings_of.count))
            records[:, 0] = visits.of_frames(step.frames, step.age, step.due)
            records[:, 2] = step.age == 1
            records[:, 3:] = -1
            if len(rows := np.flatnonzero(records[:, 0])):
                sightings = self._sightings_of(step.frames.cpu().numpy()[rows])
                is_new = episodes.add(rows, sightings, step.age[rows])
                records[rows, 1] = (self.rarity(torch.from_numpy(sightings)).cpu().numpy() * is_new).sum(axis=1)
                records[rows, 3:] = np.where(is_new, sightings, -1)
            return records

        return score

    def score(self, records: Tensor, total: Total | None) -> Tensor:
        """[N, R] -> [N]. With a `total`, the records enter the statistics first."""
        parts = records[:, :2]
        if total:
            sightings = records[:, 3:].long()
            self.rarity.add(sightings[sightings >= 0], records[:, 2].sum(), total)
            self.steps.mul_(_DECAY).add_(total(torch.tensor(len(records))).to(self.steps))
            self.sums.mul_(_DECAY).add_(total(parts.sum(dim=0)).to(self.sums))
        return parts @ torch.where(self.sums > 0, self.steps / self.sums, 1.0)
