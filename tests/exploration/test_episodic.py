from dataclasses import replace

import numpy as np
import pytest

from helm_rllib.config.exploration import BonusSettings
from helm_rllib.errors import UserError
from helm_rllib.exploration.episodic_memory import EpisodicMemory
from helm_rllib.exploration.ngu import EpisodicNovelty, Kernel, RunningMean
from helm_rllib.exploration.pipeline import decayed_scale
from tests.exploration.bonuses import bonus_of, step_at
from tests.helpers import VECTORS


def bonuses(embeddings, first, neighbours=2):
    """[T, B, E], [T, B] -> [T, B]."""
    novelty, scale, rows = EpisodicNovelty(embeddings.shape[1], neighbours, capacity=100), RunningMean(), []
    for step, is_first in zip(embeddings, first, strict=True):
        scale, row, _ = novelty.step(scale, step, is_first)
        rows.append(row)
    return np.array(rows)


@pytest.mark.oracle
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 1e-3)])
@pytest.mark.parametrize("prefix", ["", "alt_"])
def test_rewards_match_rlax(prefix, dtype, tolerance):
    data = np.load(VECTORS / "ngu.npz")
    kernel = Kernel(*(float(data[key]) for key in ("epsilon", "cluster_distance", "c", f"{prefix}max_similarity")))
    capacity = len(data["initial_memory"]) + len(data["queries"])
    novelty, scale = EpisodicNovelty(1, int(data[f"{prefix}k"]), capacity, kernel), RunningMean()
    for entry in data["initial_memory"].astype(dtype):
        novelty.memories[0].add(entry)
    for t, query in enumerate(data["queries"].astype(dtype)):
        scale, [bonus], _ = novelty.step(scale, [query], [False])
        assert bonus == pytest.approx(data[f"{prefix}reward"][t], rel=tolerance)
        assert prefix or scale.mean == pytest.approx(data["running_mean_sq"][t], rel=tolerance)


def test_three_envs_for_five_steps_by_hand():
    # Env 0 stands still, env 1 walks, and env 2 goes back and forth and is reset at step 3. One neighbour.
    embeddings = np.array([[0, 0, 0], [0, 1, 2], [0, 2, 0], [0, 3, 2], [0, 4, 0]], dtype=float)[..., None]
    first = np.array([[1, 1, 1], [0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 0, 0]], dtype=bool)

    def far(distance, mean):
        return 1 / ((1e-4 / (distance / mean - 0.008 + 1e-4)) ** 0.5 + 0.001)

    same = 1 / 1.001
    expected = [
        [0, 0, 0],
        [same, far(1, 5 / 3), far(4, 5 / 3)],
        [same, far(1, 6 / 6), same],
        [same, far(1, 7 / 8), 0],
        [same, far(1, 12 / 11), far(4, 12 / 11)],
    ]
    np.testing.assert_allclose(bonuses(embeddings, first, neighbours=1), expected)


def test_permuting_envs_only_permutes_the_bonuses():
    generator = np.random.default_rng(0)
    embeddings, first, order = generator.normal(size=(20, 4, 3)), generator.random((20, 4)) < 0.2, [2, 0, 3, 1]
    np.testing.assert_allclose(bonuses(embeddings[:, order], first[:, order]), bonuses(embeddings, first)[:, order])


@pytest.mark.parametrize("offset", [0, 1000])  # far from the origin, the quick distance is mostly rounding error
@pytest.mark.parametrize("capacity", [1, 7, 60])
def test_the_memory_matches_a_plain_list(capacity, offset):
    generator = np.random.default_rng(capacity)
    states = (offset + 0.1 * generator.normal(size=(80, 5))).astype(np.float32)
    memory, plain = EpisodicMemory(capacity), []
    for embedding in states[generator.integers(80, size=300)]:
        expected = sorted(float(((entry - embedding) ** 2).sum()) for entry in plain[-capacity:])[:3]
        np.testing.assert_allclose(memory.nearest(embedding, 3), expected, rtol=1e-5)
        memory.add(embedding)
        plain.append(embedding)
    assert len(memory) == capacity


def test_a_step_without_an_embedding_earns_nothing_and_stores_nothing():
    novelty = EpisodicNovelty(1, 2, 10)
    scale, _, _ = novelty.step(RunningMean(), [np.zeros(2)], [True])
    after, bonus, _ = novelty.step(scale, [None], [False])
    assert (after, bonus.tolist(), len(novelty.memories[0])) == (scale, [0], 1)


def test_decay():
    assert [decayed_scale(BonusSettings(bonus_scale=2, decay_steps=100), steps) for steps in (0, 25, 100, 500)] == [
        2,
        1.5,
        0,
        0,
    ]
    assert decayed_scale(BonusSettings(bonus_scale=2), 10**9) == 2


def test_a_position_that_changes_its_length_is_named():
    score = bonus_of("ground_truth_ngu").scorer(1)
    score(replace(step_at([0], [0]), info=[np.zeros(2)]))
    with pytest.raises(UserError, match="has had 2 and 3 numbers"):
        score(replace(step_at([0], [1]), info=[np.zeros(3)]))
