"""`travel_novelty`: in 3D, turning on the spot shows as many new views as walking does. This pays for the walk."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import TravelNoveltySettings
from helm_rllib.exploration.base import Bonus, Scorer, Step, Total
from helm_rllib.exploration.novelty import Whitening
from helm_rllib.exploration.transitions import Transitions
from helm_rllib.exploration.weighting import BARRIER, AutoWeighting
from helm_rllib.networks.distinct import FirstVisits
from helm_rllib.specs import TaskSpec

LAG = 24  # new frames, after which one belongs to the past
JOLT = 0.6  # what the last step's own change costs
WHOLLY_NEW = 0.35  # between unit vectors, where unrelated ones lie 1.4 apart


def travel(distances: Tensor, ages: Tensor, counts: Tensor) -> Tensor:
    """The bonus [R] of new frames, from their distances [R, M] to the stored ones.

    `ages` [R, M] is 1 for the newest of those, and `counts` [R] is how many the episode has had. A place with a greater
    age is empty. Until there is a past, the episode's first frame stands for it.
    """
    distances = distances.masked_fill(ages > counts[:, None], 2)
    nearest = distances.amin(dim=1)
    past = distances.masked_fill(ages < counts.clamp(max=LAG)[:, None], 2).amin(dim=1)
    last = (distances * (ages == 1)).sum(dim=1)
    return (past - JOLT * last).relu() * nearest.clamp(max=WHOLLY_NEW) * (counts > 0)


class Trails:
    """The last `capacity` new frames of each env's episode. It changes in place."""

    def __init__(self, envs: int, width: int, capacity: int) -> None:
        self._counts = torch.zeros(envs, dtype=torch.int64)
        self._embeddings = torch.zeros(envs, capacity, width)
        self._directions = torch.zeros(envs, capacity, width)
        self._mean = torch.zeros(width)
        self._matrix = torch.zeros(width, width)

    def measure_by(self, mean: Tensor, matrix: Tensor) -> None:
        self._mean = mean.clone()
        self._matrix = matrix.clone()
        used = int(self._counts.max())
        self._directions[:, :used] = self._direction(self._embeddings[:, :used])

    def begin(self, rows: Tensor) -> None:
        self._counts[rows] = 0

    def add(self, rows: Tensor, embeddings: Tensor) -> Tensor:
        """It gives the bonuses [R] of those envs' embeddings [R, D]."""
        capacity = self._embeddings.shape[1]
        counts = self._counts[rows]
        used = min(int(counts.max()) + 1, capacity)
        directions = self._direction(embeddings)
        queries = torch.zeros_like(self._directions[:, 0]).index_copy_(0, rows, directions)
        cosines = torch.bmm(self._directions[:, :used], queries[:, :, None])[rows, :, 0]
        ages = (counts[:, None] - 1 - torch.arange(used)) % capacity + 1
        self._embeddings[rows, counts % capacity] = embeddings
        self._directions[rows, counts % capacity] = directions
        self._counts[rows] += 1
        return travel((2 - 2 * cosines).relu().sqrt(), ages, counts)

    def _direction(self, embeddings: Tensor) -> Tensor:
        """By length, a close-up would be far from everything, and an agent would creep along shop fronts."""
        return nn.functional.normalize((embeddings - self._mean) @ self._matrix, dim=-1)


class _TravelWeighting(AutoWeighting):
    """This bonus is meant to prefer some actions, and a straight line takes a policy that seldom tries the others."""

    is_balanced = False
    barrier = BARRIER / 4


class TravelNovelty(Bonus):
    Settings: ClassVar[Any] = TravelNoveltySettings
    auto_weighting = _TravelWeighting

    def __init__(self, settings: TravelNoveltySettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.whitening = Whitening(task.frozen_features)

    def scorer(self, envs: int) -> Scorer:
        """A record is the bonus, and then the embedding."""
        visits = FirstVisits(envs)
        trails = Trails(envs, self.task.frozen_features, self.settings.capacity)
        fitted_on = None

        def score(step: Step) -> np.ndarray:
            nonlocal fitted_on
            if fitted_on != float(self.whitening.count):
                fitted_on = float(self.whitening.count)
                trails.measure_by(self.whitening.mean.float().cpu(), self.whitening.matrix.cpu())
            embeddings = self._embed(step)
            bonuses = torch.zeros(envs)
            trails.begin(torch.from_numpy(np.flatnonzero(step.age == 0)))
            new = torch.from_numpy(np.flatnonzero(visits.of_frames(step.frames, step.age)))
            if len(new):
                bonuses[new] = trails.add(new, embeddings[new])
            return torch.column_stack([bonuses, embeddings]).numpy()

        return score

    def score(self, steps: Transitions | None, records: Tensor | None, total: Total | None) -> tuple[Tensor, Tensor]:
        assert records is not None
        is_scored = self.whitening.matrix.any().expand(len(records))
        if total:
            self.whitening.add(records[:, 1:], total)
        return records[:, 0], is_scored

    def needs_steps(self) -> bool:
        return False

    def _embed(self, step: Step) -> Tensor:
        return torch.from_numpy(np.stack(step.frozen)).float()
