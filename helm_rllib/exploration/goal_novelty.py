"""`goal_novelty`: a frame that is new in its episode earns by how much of the goal it shows."""

import numpy as np
from torch import Tensor

from helm_rllib.config.exploration import GoalNoveltySettings
from helm_rllib.exploration.base import Bonus, Scorer, Step
from helm_rllib.networks.distinct import FirstVisits
from helm_rllib.networks.grounder import ends_in_view

_FLOOR = 0.1  # so that one of two things is worth seeing, and a new frame with neither beats a repeat


def goal_worth(maps: Tensor) -> Tensor:
    """A product, so that most is paid for bringing the goal's things together. [B, channels, rows, columns] -> [B]."""
    return (_FLOOR + ends_in_view(maps)).prod(dim=1)


class GoalNovelty(Bonus):
    Settings = GoalNoveltySettings

    def scorer(self, envs: int) -> Scorer:
        visits = FirstVisits(envs)

        def score(step: Step) -> np.ndarray:
            assert step.goal_maps is not None
            return np.where(visits.of_frames(step.frames, step.age), goal_worth(step.goal_maps).cpu().numpy(), 0)

        return score
