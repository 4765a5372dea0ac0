"""`novelty`: what a state adds to the earlier ones of its episode. A repeat earns nothing."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import NoveltySettings
from helm_rllib.exploration.base import Bonus, Nearest, Scorer, Step, Total
from helm_rllib.exploration.patches import PatchNovelty
from helm_rllib.exploration.pooling import pooled
from helm_rllib.exploration.transitions import Transitions
from helm_rllib.networks.distinct import FirstVisits
from helm_rllib.specs import TaskSpec

RIDGE = 0.01  # of the mean eigenvalue
WHOLLY_NEW = 0.2  # the quantile of new frames' distances, from which on they all earn the same
_DECAY = 0.95  # of the ceiling, per iteration
_SHOWN = 6  # neighbours in the inspector


class Whitening(nn.Module):
    """By the covariance of all embeddings so far, so that rare features count most.

    `x @ matrix` has a variance of about 1 / D in each direction. The matrix is zero until two embeddings differ.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.count = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.mean = nn.Buffer(torch.zeros(width, dtype=torch.float64))
        self.scatter = nn.Buffer(torch.zeros(width, width, dtype=torch.float64))
        self.matrix = nn.Buffer(torch.zeros(width, width))

    def add(self, embeddings: Tensor, total: Total) -> None:
        """float64 [N, D]."""
        self.count.add_(total(torch.tensor(len(embeddings))).to(self.count))
        if not self.count:
            return
        before = embeddings - self.mean
        self.mean.add_(total(before.sum(dim=0)) / self.count)
        self.scatter.add_(total(before.T @ (embeddings - self.mean)))
        variance = self.scatter.trace() / self.count / len(self.mean)
        if variance > 1e-14 * self.mean.square().mean():  # less is rounding
            identity = torch.eye(len(self.mean)).to(self.scatter)
            root = torch.linalg.cholesky((self.scatter / self.count + RIDGE * variance * identity) * len(self.mean))
            self.matrix.copy_(torch.linalg.solve_triangular(root, identity, upper=False).T)


class Ceiling(nn.Module):
    """It caps the distances between images, so that many new views earn more than a few strange ones."""

    def __init__(self) -> None:
        super().__init__()
        self.level = nn.Buffer(torch.zeros((), dtype=torch.float64))  # 0 until there has been a distance

    def forward(self, distances: Tensor, total: Total | None) -> Tensor:
        """float64 [N]. The batch enters the level first."""
        if total and (level := pooled(lambda new: new.quantile(WHOLLY_NEW), distances, total)):
            self.level.lerp_(self.level.new_tensor(level), 1 - _DECAY if self.level else 1.0)
        return distances.clamp(max=self.level) if self.level else distances


class EpisodeStates:
    """The embeddings of each env's episode, in one array that grows to `capacity`. It changes in place."""

    def __init__(self, envs: int, width: int, capacity: int) -> None:
        self._capacity = capacity
        self._counts = torch.zeros(envs, dtype=torch.int64)
        self._origins = torch.zeros(envs, width)  # far from zero, float32 would lose small distances
        self._states = torch.zeros(envs, 1, width)
        self._squares = torch.zeros(envs, 1)  # of the whitened states' lengths
        self._matrix = torch.zeros(width, width)

    def measure_by(self, matrix: Tensor) -> None:
        self._matrix = matrix.clone()
        for states, squares, count in zip(self._states, self._squares, self._counts.tolist(), strict=True):
            squares[:count] = (states[:count] @ matrix).square().sum(dim=1)

    def begin(self, rows: Tensor, embeddings: Tensor) -> None:
        self._counts[rows] = 0
        self._origins[rows] = embeddings

    def add(self, rows: Tensor, embeddings: Tensor) -> Tensor:
        """It gives the distances [R] from embeddings [R, D] to the nearest that their envs had, or 0 if none."""
        x = embeddings - self._origins[rows]
        white = x @ self._matrix
        counts = self._counts[rows]
        self._make_room(int(counts.max()) + 1)
        used = max(1, min(int(counts.max()), self._capacity))
        queries = torch.zeros_like(self._origins).index_copy_(0, rows, white @ self._matrix.T)
        products = torch.bmm(self._states[:, :used], queries[:, :, None])[rows, :, 0]
        ranks = (self._squares[rows, :used] - 2 * products).masked_fill_(torch.arange(used) >= counts[:, None], np.inf)
        distances = ((x - self._states[rows, ranks.argmin(dim=1)]) @ self._matrix).norm(dim=1)
        self._states[rows, counts % self._capacity] = x
        self._squares[rows, counts % self._capacity] = white.square().sum(dim=1)
        self._counts[rows] += 1
        return distances * (counts > 0)

    def _make_room(self, count: int) -> None:
        size = self._squares.shape[1]
        if size < min(count, self._capacity):
            more = min(size, self._capacity - size)
            self._states = nn.functional.pad(self._states, (0, 0, 0, more))
            self._squares = nn.functional.pad(self._squares, (0, more))


class Novelty(Bonus):
    """An image without an encoder has no distances, so it is judged by its patches. A vector is its own embedding."""

    Settings = NoveltySettings

    def __init__(self, settings: NoveltySettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self._width = task.frame.shape[0] if task.frame.kind == "vector" else task.frozen_features
        self.whitening = Whitening(self._width) if self._width else None
        self.ceiling = Ceiling() if self._width and task.frame.kind == "image" else None
        self.patches = None if self._width else PatchNovelty(task.frame.shape)

    def scorer(self, envs: int) -> Scorer:
        if self.patches:
            return self.patches.scorer(envs)
        assert self.whitening
        return self._by_distance(envs, self.whitening)

    def _by_distance(self, envs: int, whitening: Whitening) -> Scorer:
        """A record is the bonus, and then the embedding."""
        visits = FirstVisits(envs)
        states = EpisodeStates(envs, self._width, self.settings.capacity)
        fitted_on = None

        def score(step: Step) -> np.ndarray:
            nonlocal fitted_on
            if fitted_on != float(whitening.count):
                fitted_on = float(whitening.count)
                states.measure_by(whitening.matrix.cpu())
            records = torch.zeros(envs, 1 + self._width)
            embeddings = records[:, 1:]
            if step.due:
                embeddings[list(step.due)] = self._embed(step)
            first = torch.from_numpy(np.flatnonzero(step.age == 0))
            states.begin(first, embeddings[first])
            new = torch.from_numpy(np.flatnonzero(visits.of_frames(step.frames, step.age, step.due)))
            if len(new):
                records[new, 0] = states.add(new, embeddings[new])
            return records.numpy()

        return score

    def score(self, steps: Transitions | None, records: Tensor | None, total: Total | None) -> tuple[Tensor, Tensor]:
        assert records is not None
        is_scored = torch.ones(len(records), dtype=torch.bool, device=records.device)
        if self.patches:
            return self.patches.score(records, total), is_scored
        assert self.whitening
        is_scored &= self.whitening.matrix.any()
        if total:
            embeddings = records[:, 1:]
            self.whitening.add(embeddings[embeddings.any(dim=1)] if self.settings.stride > 1 else embeddings, total)
        return self.ceiling(records[:, 0], total) if self.ceiling else records[:, 0], is_scored

    def needs_steps(self) -> bool:
        return False

    def nearest(self, episode: Sequence[Step]) -> Nearest:
        if self.whitening is None:
            return {}
        due = [step for step in episode if step.due]
        ages = [int(step.age[0]) for step in due]
        embeddings = torch.cat([self._embed(step) for step in due])
        white = (embeddings - embeddings[0]) @ self.whitening.matrix
        found = {}
        for number, age in enumerate(ages):
            distances = (white[:number] - white[number]).norm(dim=1)
            found[age] = [(ages[each], float(distances[each])) for each in distances.argsort(stable=True)[:_SHOWN]]
        return found

    def _embed(self, step: Step) -> Tensor:
        if self.task.frame.kind == "vector":
            return step.frames[list(step.due)].cpu()
        return torch.from_numpy(np.stack(step.frozen)).float()
