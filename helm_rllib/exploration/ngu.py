"""The four bonuses of Never Give Up (Badia et al., 2020, algorithm 1). They differ in their embedding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import NGUSettings, PositionNGUSettings, VisualNGUSettings
from helm_rllib.exploration.base import Arrays, Bonus, EarlierRun, Nearest, Scorer, Step, Total, Trained, frame_encoder
from helm_rllib.exploration.episodic_memory import EpisodicMemory, OneHotMemory
from helm_rllib.exploration.inverse_dynamics import InverseDynamics
from helm_rllib.exploration.normalisers import WithinBatches
from helm_rllib.exploration.positions import OneSize, bin_of
from helm_rllib.exploration.rnd import VisualDistillation
from helm_rllib.exploration.transitions import Transitions, in_parts
from helm_rllib.networks.moments import sums_of
from helm_rllib.specs import TaskSpec

CONTROLLABLE_WIDTH = 32
CONTROLLABLE_ADAM = {"betas": (0.0, 0.95), "eps": 6e-6, "weight_decay": 1e-5}  # the exploration paper's, and NGU's L2
_SHOWN = 6  # neighbours in the inspector


@dataclass(frozen=True)
class Kernel:
    epsilon: float = 1e-4
    cluster_distance: float = 0.008
    pseudo_count: float = 0.001
    max_similarity: float = 8.0


def episodic_bonus(distances: np.ndarray, mean_distance: float, kernel: Kernel) -> float:
    """1 / (sqrt(sum of similarities) + c), from squared distances [k]; 0 for an empty memory."""
    if len(distances) == 0:
        return 0.0
    relative = distances / mean_distance if mean_distance > 0 else np.zeros_like(distances)
    similarities = kernel.epsilon / (np.maximum(relative - kernel.cluster_distance, 0) + kernel.epsilon)
    similarity = float(similarities.sum()) ** 0.5 + kernel.pseudo_count
    return 0.0 if similarity > kernel.max_similarity else 1 / similarity


@dataclass(frozen=True)
class RunningMean:
    mean: float = 0.0
    count: int = 0

    def plus(self, total: float, count: int) -> "RunningMean":
        if count == 0:
            return self
        return RunningMean(self.mean + (total - count * self.mean) / (self.count + count), self.count + count)


class EpisodicNovelty:
    """An episodic memory per env. The memories change in place; the mean distance is passed in and out."""

    def __init__(
        self, envs: int, neighbours: int, capacity: int, kernel: Kernel | None = None, one_hot: bool = False
    ) -> None:
        self._neighbours, self._capacity, self._kernel = neighbours, capacity, kernel or Kernel()
        self._kind: type[EpisodicMemory | OneHotMemory] = OneHotMemory if one_hot else EpisodicMemory
        self.memories = [self._kind(capacity) for _ in range(envs)]

    def step(
        self, scale: RunningMean, embeddings: Sequence[np.ndarray | None], first: Sequence[bool]
    ) -> tuple[RunningMean, np.ndarray, list[np.ndarray]]:
        """Score each env's embedding [E], then store it. An env whose embedding is None earns 0.

        All envs update the mean distance before any uses it, so their order does not matter.

        Returns:
            The new mean distance, the bonuses [B], and each env's squared distances to its neighbours.
        """
        distances = []
        for env, (embedding, is_first) in enumerate(zip(embeddings, first, strict=True)):
            if is_first:
                self.memories[env] = self._kind(self._capacity)
            if embedding is None:
                distances.append(np.empty(0))
            else:
                distances.append(self.memories[env].nearest(embedding, self._neighbours))
                self.memories[env].add(embedding)
        every = np.concatenate(distances)
        scale = scale.plus(float(every.sum()), len(every))
        return scale, np.array([episodic_bonus(each, scale.mean, self._kernel) for each in distances]), distances


def lifelong_factor(standardised_errors: Tensor) -> Tensor:
    """What multiplies the episodic bonus in NGU's full form."""
    return (1 + standardised_errors).clamp(1, 5)


class NGU(Bonus):
    """On a frozen model's embeddings, of frames (`lse_ngu`) or of captions (`lang_ngu`)."""

    Settings: ClassVar[Any] = NGUSettings
    is_one_hot = False

    def __init__(self, settings: NGUSettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.mean_distance = nn.Buffer(torch.zeros(()))
        self.distances_seen = nn.Buffer(torch.zeros((), dtype=torch.int64))
        self.errors = WithinBatches()
        self.build_embedding()
        self.lifelong = VisualDistillation(settings, task) if settings.lifelong_factor else None

    def build_embedding(self) -> None:
        """For an embedding that has networks."""

    def embed(self, step: Step) -> Sequence[np.ndarray]:
        """Of the due rows, of which there is at least one."""
        return step.frozen

    def distance_scale(self) -> RunningMean:
        return RunningMean(float(self.mean_distance), int(self.distances_seen))

    def scorer(self, envs: int) -> Scorer:
        """A record is the bonus, and the sum and the count of the distances behind it."""
        novelty = EpisodicNovelty(envs, self.settings.neighbours, self.settings.capacity, one_hot=self.is_one_hot)
        shared = own = self.distance_scale()

        def score(step: Step) -> np.ndarray:
            nonlocal shared, own
            if self.distance_scale() != shared:  # the learner has pooled every runner's distances
                shared = own = self.distance_scale()
            by_row = dict(zip(step.due, self.embed(step), strict=True)) if step.due else {}
            own, bonuses, distances = novelty.step(own, [by_row.get(row) for row in range(envs)], list(step.age == 0))
            return np.array([[bonus, near.sum(), len(near)] for bonus, near in zip(bonuses, distances, strict=True)])

        return score

    def score(self, steps: Transitions | None, records: Tensor | None, total: Total | None) -> tuple[Tensor, Tensor]:
        assert records is not None
        bonus, distances, counts = records.T
        if total:
            distance, count = total(torch.stack([distances.sum(), counts.sum()])).tolist()
            scale = self.distance_scale().plus(distance, int(count))
            self.mean_distance.fill_(scale.mean)
            self.distances_seen.fill_(scale.count)
        if self.lifelong and steps:
            if total:
                self.lifelong.observe(steps, total)
            errors = in_parts(self.lifelong, steps)
            if total:
                self.errors.add(total(sums_of(errors)))
            bonus = bonus * lifelong_factor(self.errors.standardise(errors))
        return bonus, counts > 0

    def trained(self) -> dict[str, Trained]:
        return {"lifelong": Trained(self.lifelong, {"lr": self.settings.learning_rate})} if self.lifelong else {}

    def needs_steps(self) -> bool:
        return bool(self.trained())

    def nearest(self, episode: Sequence[Step]) -> Nearest:
        """By squared distance, over the mean one."""
        due = [step for step in episode if step.due]
        ages = [int(step.age[0]) for step in due]
        embeddings = np.stack([self.embed(step)[0] for step in due])
        found = {}
        for number, embedding in enumerate(embeddings):
            differences = embeddings[max(0, number - self.settings.capacity) : number][::-1] - embedding  # newest first
            distances = 2.0 * differences.any(axis=1) if self.is_one_hot else np.square(differences).sum(axis=1)
            found[ages[number]] = [
                (ages[number - 1 - int(back)], float(distances[back]) / (float(self.mean_distance) or 1))
                for back in distances.argsort(kind="stable")[: min(_SHOWN, self.settings.neighbours)]
            ]
        return found


class PositionNGU(NGU):
    """`ground_truth_ngu`."""

    Settings = PositionNGUSettings

    def __init__(self, settings: PositionNGUSettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.is_one_hot = settings.representation == "discrete"
        self._checked = OneSize()

    def embed(self, step: Step) -> Sequence[np.ndarray]:
        positions = self._checked(step.info)
        return [bin_of(position, self.settings.bin_size) for position in positions] if self.is_one_hot else positions


class ControllableNGU(NGU):
    """`vis_ngu`, the original. With `source_run` the embedding is that run's, and frozen."""

    Settings = VisualNGUSettings
    source_method = "vis_ngu"

    def build_embedding(self) -> None:
        encoder = frame_encoder(self.settings, self.task)
        self.controllable = InverseDynamics(encoder, self.task.actions, CONTROLLABLE_WIDTH)

    def embed(self, step: Step) -> Sequence[np.ndarray]:
        return list(self.controllable.embed(step.frames[list(step.due)]).cpu().numpy())

    def trained(self) -> dict[str, Trained]:
        own = Trained(self.controllable, {"lr": self.settings.learning_rate, **CONTROLLABLE_ADAM})
        return ({} if self.settings.source_run else {"controllable": own}) | super().trained()

    def take_from(self, earlier: EarlierRun, seed: int, announce: Callable[[str], object]) -> Arrays:
        return {name: array for name, array in earlier.bonus_arrays().items() if name.startswith("controllable.")}

    def adopt(self, arrays: Arrays) -> None:
        weights = {name.removeprefix("controllable."): torch.tensor(array) for name, array in arrays.items()}
        self.controllable.requires_grad_(False).load_state_dict(weights)
