"""Our bonuses with one part taken out. They are plug-ins, so that a run's settings say which it is."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from helm_rllib.config.exploration import NoveltySettings
from helm_rllib.exploration.base import Step, Total
from helm_rllib.exploration.novelty import Novelty
from helm_rllib.exploration.patches import PatchNovelty, Rarity
from helm_rllib.exploration.travel_novelty import TravelNovelty
from helm_rllib.exploration.weighting import AutoWeighting
from helm_rllib.frozen.student import COMPONENTS, Student
from helm_rllib.specs import TaskSpec


class _OnePart(PatchNovelty):
    def __init__(self, shape: tuple[int, ...], left_out: int) -> None:
        super().__init__(shape)
        self._left_out = torch.tensor([left_out])

    def score(self, records: Tensor, total: Total | None) -> Tensor:
        return super().score(records.index_fill(1, self._left_out.to(records.device), 0), total)


class NoFrames(Novelty):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.patches = _OnePart(self.task.frame.shape, left_out=0)


class NoPatches(Novelty):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.patches = _OnePart(self.task.frame.shape, left_out=1)


class _EqualWorth(Rarity):
    def forward(self, sightings: Tensor) -> Tensor:
        return torch.ones(sightings.shape)


class NoRarity(Novelty):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert self.patches
        self.patches.rarity = _EqualWorth()


class UntrainedCnn(TravelNovelty):
    """A student's network as it is before any fitting, in place of an `image_encoder`."""

    Settings = NoveltySettings  # which need no encoder

    def __init__(self, settings: Any, task: TaskSpec) -> None:
        super().__init__(settings, replace(task, frozen_features=COMPONENTS))
        self.cnn = Student(COMPONENTS, teacher_width=1).requires_grad_(False)

    def _embed(self, step: Step) -> Tensor:
        return self.cnn(step.frames)


class _Unbalanced(AutoWeighting):
    is_balanced = False


class _Unfading(AutoWeighting):
    def _fade(self, *_: Any) -> float:
        return 1.0


class _Unbarred(AutoWeighting):
    barrier = 0.0


class NoBalance(Novelty):
    auto_weighting = _Unbalanced


class NoFade(Novelty):
    auto_weighting = _Unfading


class NoBarrier(Novelty):
    auto_weighting = _Unbarred
