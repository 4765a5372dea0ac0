from dataclasses import replace

import numpy as np
import pytest
import torch

from helm_rllib.errors import UserError
from helm_rllib.exploration.search_novelty import SearchNovelty
from tests.exploration.bonuses import bonus_of, step_at
from tests.exploration.test_weighting import Weigher, episode


def step(position, level=0, age=1, is_in_view=False):
    maps = torch.full((1, 12, 2, 2), 2.0 * is_in_view)
    return replace(step_at([level], [age]), info=[np.array(position, float)], goal_maps=maps)


def sized(*moves):
    bonus = bonus_of("search_novelty")
    bonus.score(None, torch.tensor([[0, move] for move in moves], dtype=torch.float64), torch.Tensor.double)
    return bonus


def test_a_new_place_earns_one_and_the_goal_in_view_less_with_each_repeat_by_hand():
    score = sized(1).scorer(1)
    steps = [
        step([0, 0], age=0),
        step([2, 0], 1),
        step([5, 4], 2),
        step([2, 0], 3, is_in_view=True),
        step([2, 0], 3, is_in_view=True),
        step([-1, 0], 4, is_in_view=True),
        step([50, 0], age=0),
        step([2, 0], 3, is_in_view=True),
    ]
    bonuses, moves = np.concatenate([score(each) for each in steps]).T
    assert bonuses[1:] == pytest.approx([0, 1, 0.2, 0.1, 1.2, 1, 1.2])
    assert moves == pytest.approx([0, 2, 5, 5, 0, 3, 0, 48])


@pytest.mark.parametrize("unit", [0.001, 1, 400])
def test_a_place_is_three_usual_moves_in_any_unit_and_then_stays(unit):
    bonus, records = sized(0, 0), torch.tensor([[1, 0], [1, 0], [1, 2], [1, 2], [1, 90]], dtype=torch.float64) * unit
    assert not bonus.score(None, records, None)[1].any()
    assert not bonus.score(None, records, torch.Tensor.double)[1].any()
    assert bonus.score(None, 2 * records, torch.Tensor.double)[1].all()
    assert float(bonus.place_size) == pytest.approx(6 * unit)


@pytest.mark.parametrize("length", [6, 600])
def test_its_value_is_a_share_of_a_success_however_long_the_episodes(length):
    weigher = Weigher(kind=SearchNovelty.auto_weighting)
    weighted = weigher(episode("a", [0] * (length - 1) + [8]), episode("b", [0] * length))
    assert weighted.bonus == pytest.approx(np.full(2 * length, 0.1))  # so a value is 1
    assert weighted.weight == pytest.approx(0.35 * (1 - 0.2 * 0.5))
    assert weighted.episode_bonus == pytest.approx(weighted.unit * weighted.weight * 0.1 * length)


def test_a_position_that_changes_its_size_is_refused():
    score = sized(1).scorer(1)
    score(step([0, 0], age=0))
    with pytest.raises(UserError, match="2 and 3 numbers"):
        score(step([0, 0, 0]))


@pytest.mark.parametrize(("moves", "size"), [([0, 2], 3 * (2 + 3 * 6) / 4), ([0, 0], 3 * 6)])
def test_learners_agree_on_a_place_by_their_numbers_of_moves(moves, size):
    bonus, other = bonus_of("search_novelty"), torch.tensor([3 * 6.0, 3])  # three moves, with a median of 6
    bonus.score(None, torch.tensor([[0, move] for move in moves], dtype=torch.float64), lambda own: own + other)
    assert float(bonus.place_size) == pytest.approx(size)
