"""The base class of bonuses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import StridedBonusSettings, WithNetworks
from helm_rllib.exploration.normalisers import Normaliser, Rolling
from helm_rllib.exploration.transitions import Transitions
from helm_rllib.faults import fault
from helm_rllib.networks.encoder import Encoder
from helm_rllib.networks.vectors import build_frame_encoder
from helm_rllib.specs import TaskSpec

Arrays = Mapping[str, np.ndarray]
Total = Callable[[Tensor], Tensor]  # the sum of a tensor over all learners, in float64
Nearest = dict[int, list[tuple[int, float]]]  # by step: earlier steps, with their distances


@dataclass(frozen=True)
class Step:
    """The newest observations of B envs, on a runner."""

    observation: Mapping[str, Tensor]  # [B, ...]
    age: np.ndarray  # [B], the steps since the episode began; 0 begins an episode
    due: Sequence[int]  # the rows with age % settings.stride == 0; only those can earn a bonus
    info: Sequence[Any]  # per due row: the entry of the env's `info` that `Settings.reads` names
    frozen: Sequence[np.ndarray]  # per due row: the pool's embedding, if the settings name a frozen encoder
    goal_maps: Tensor | None = None  # under `policy.goal: grounded`; it serves built-in methods, and may change

    @property
    def frames(self) -> Tensor:
        """The entry that `Transitions.frames` holds too: the image, or without one the vector."""
        return self.observation["image" if "image" in self.observation else "vector"]


Scorer = Callable[[Step], np.ndarray]


@dataclass(frozen=True)
class Trained:
    """A network that maps `Transitions` to a loss [N], and the keywords of its torch.optim.Adam."""

    network: nn.Module
    adam: Mapping[str, Any] = field(default_factory=dict)


class EarlierRun(Protocol):
    """The run that `exploration.source_run` names."""

    def bonus_arrays(self) -> Arrays: ...
    def visits(self, steps: int) -> tuple[np.ndarray, list[str]]: ...


class Bonus(nn.Module):
    """A reward for exploring. Define `scorer`, `score`, or both.

    Parameters and buffers are saved, and reach every runner after each iteration. Change them on the learner only.
    """

    Settings: ClassVar[Any] = StridedBonusSettings

    def __init__(self, settings: Any, task: TaskSpec) -> None:
        super().__init__()
        self.settings = settings
        self.task = task

    def scorer(self, envs: int) -> Scorer | None:
        """A function with the episodic state of one runner's envs, which is never saved.

        It is called with each vector step, and gives records [B] or [B, R]. Column 0 is the raw bonus for having
        reached the observation. The record of an episode's first observation is dropped, since no action led there.
        """
        return None

    def score(self, steps: Transitions | None, records: Tensor | None, total: Total | None) -> tuple[Tensor, Tensor]:
        """The raw bonus [N] of fresh steps, and which of them have one. It runs before the networks learn from them.

        `records` [N, R] are the scorer's, if there is one. Pass every sum through `total` before it enters a buffer,
        so that several learners agree. If `total` is None, as in the inspector, update nothing.
        """
        if records is None:
            raise fault(self, ".scorer gave None; return the function that scores a Step, or define score")
        return records[:, 0], torch.ones(len(records), dtype=torch.bool, device=records.device)

    def trained(self) -> dict[str, Trained]:
        """The networks that learn, by a name for their loss in the logs. They must be attributes of the bonus."""
        return {}

    # The rest serves built-in methods, and may change.

    auto_weighting: ClassVar[Any] = None  # a subclass of `AutoWeighting`, to be used in its place

    def needs_steps(self) -> bool:
        """If false, `score` gets no `steps`, which saves hashing every frame."""
        return bool(self.trained()) or type(self).score is not Bonus.score

    def relabelled(self, steps: Transitions) -> Transitions:
        """The steps as `score` and the networks are to see them."""
        return steps

    def normaliser(self) -> Normaliser:
        """What `normalise: true` means."""
        return Rolling()

    def nearest(self, episode: Sequence[Step]) -> Nearest:
        """For the inspector, from the steps of one env."""
        return {}

    source_method: ClassVar[str | None] = None  # of the run that `source_run` may name

    def take_from(self, earlier: EarlierRun, seed: int, announce: Callable[[str], object]) -> Arrays:
        """What it needs of that run. Each checkpoint keeps it, so the earlier run is needed only at the start."""
        raise NotImplementedError

    def adopt(self, arrays: Arrays) -> None:
        """Build in what `take_from` gave."""
        raise NotImplementedError


def frame_encoder(settings: WithNetworks, task: TaskSpec) -> Encoder:
    """A new network for the frames, of the kind that `exploration.encoder` names."""
    return build_frame_encoder(settings.encoder, settings.encoder_settings, task.frame)
