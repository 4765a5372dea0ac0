"""`search_novelty`: it pays for reaching a new place, and for keeping the goal in view once it is found."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import SearchNoveltySettings
from helm_rllib.exploration.base import Bonus, Scorer, Step, Total
from helm_rllib.exploration.pooling import pooled
from helm_rllib.exploration.positions import OneSize, bin_of
from helm_rllib.exploration.transitions import Transitions
from helm_rllib.exploration.weighting import AutoWeighting
from helm_rllib.frozen.embedding_cache import frame_key
from helm_rllib.networks.distinct import FirstVisits
from helm_rllib.networks.grounder import ends_in_view
from helm_rllib.specs import TaskSpec

MOVES_PER_PLACE = 3
SIGHT = 0.2  # of a new place's bonus
VALUE_SHARE = 0.35  # of the best discounted return, that the bonus's value is at first


class _SearchWeighting(AutoWeighting):
    """A search lasts many horizons. If all of it were worth one success, the successes' noise would drown it."""

    is_balanced = False

    def _worth(self, prize: float, unit: float, horizons: float) -> float:
        return VALUE_SHARE * unit * horizons


class SearchNovelty(Bonus):
    Settings: ClassVar[Any] = SearchNoveltySettings
    auto_weighting = _SearchWeighting

    def __init__(self, settings: SearchNoveltySettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.place_size = nn.Buffer(torch.zeros((), dtype=torch.float64))  # 0 until there has been a move; then fixed

    def scorer(self, envs: int) -> Scorer:
        """A record is the bonus, and the length of the move."""
        places, frames, checked = FirstVisits(envs), FirstVisits(envs), OneSize()
        before = None

        def score(step: Step) -> np.ndarray:
            nonlocal before
            assert step.goal_maps is not None
            positions = np.stack(checked(step.info))
            moves = np.linalg.norm(positions - (positions if before is None else before), axis=1) * (step.age > 0)
            before = positions
            size = float(self.place_size)
            is_new = places.step([bin_of(each, size).tobytes() if size else None for each in positions], step.age)
            views = frames.counts([frame_key(frame) for frame in step.frames.cpu().numpy()], step.age)
            sight = ends_in_view(step.goal_maps).prod(dim=1).cpu().numpy()
            return np.column_stack([is_new + SIGHT * sight / views, moves])

        return score

    def score(self, steps: Transitions | None, records: Tensor | None, total: Total | None) -> tuple[Tensor, Tensor]:
        assert records is not None
        is_scored = (self.place_size > 0).expand(len(records))
        if total and not self.place_size:
            self.place_size.fill_(MOVES_PER_PLACE * pooled(torch.median, records[:, 1], total))
        return records[:, 0], is_scored

    def needs_steps(self) -> bool:
        return False
