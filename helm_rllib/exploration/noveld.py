"""`noveld` (Zhang et al., 2021): the rise of RND's novelty over a step, on the episode's first visit only."""

import numpy as np
import torch
from torch import Tensor

from helm_rllib.config.exploration import NovelDSettings
from helm_rllib.exploration.base import Bonus, Scorer, Step, Total, Trained
from helm_rllib.exploration.normalisers import MovingAverages, Normaliser
from helm_rllib.exploration.rnd import RANDOM_FEATURES, VisualDistillation
from helm_rllib.exploration.transitions import Transitions
from helm_rllib.networks.distinct import FirstVisits
from helm_rllib.specs import TaskSpec


def novelty_rise(before: Tensor, after: Tensor, is_first_visit: Tensor, previous_share: float) -> Tensor:
    """[N] each."""
    return (after - previous_share * before).clamp_min(0) * is_first_visit


class NovelD(Bonus):
    Settings = NovelDSettings

    def __init__(self, settings: NovelDSettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.lifelong = VisualDistillation(settings, task)

    def scorer(self, envs: int) -> Scorer:
        """The record says whether the frame is new in its episode."""
        visits = FirstVisits(envs)

        def score(step: Step) -> np.ndarray:
            return visits.of_frames(step.frames, step.age)

        return score

    def score(self, steps: Transitions | None, records: Tensor | None, total: Total | None) -> tuple[Tensor, Tensor]:
        assert steps is not None and records is not None
        if total:
            self.lifelong.observe(steps, total)
        rows = torch.arange(len(steps.frames), device=steps.after.device)
        mean_squares = torch.cat([self.lifelong.errors_of(steps.frames, part) for part in rows.split(512)])
        novelty = (RANDOM_FEATURES * mean_squares).sqrt()  # the norm of the error
        bonus = novelty_rise(novelty[steps.before], novelty[steps.after], records[:, 0], self.settings.previous_share)
        return bonus, torch.ones_like(bonus, dtype=torch.bool)

    def trained(self) -> dict[str, Trained]:
        return {"lifelong": Trained(self.lifelong, {"lr": self.settings.learning_rate})}

    def normaliser(self) -> Normaliser:
        return MovingAverages()
