import numpy as np
import pytest
import torch
from torch import Tensor

from helm_rllib.config.exploration import NoveltySettings
from helm_rllib.exploration.base import Step
from helm_rllib.exploration.novelty import RIDGE, Ceiling, EpisodeStates, Novelty, Whitening
from helm_rllib.specs import ActionSpec, Entry, TaskSpec
from tests.exploration.bonuses import bonus_of, shades, step_at


def on_vectors(width, **settings):
    task = TaskSpec({"vector": Entry("vector", (width,))}, ActionSpec("discrete", (), (2,)))
    return Novelty(NoveltySettings(**settings), task)


def test_without_an_encoder_a_frame_pays_once_in_each_episode():
    score = bonus_of("novelty").scorer(2)
    steps = [([1, 1], [0, 0]), ([2, 1], [1, 1]), ([1, 2], [2, 2]), ([2, 2], [0, 3]), ([1, 3], [1, 4])]
    assert [score(step_at(*step))[:, 0].tolist() for step in steps] == [[1, 1], [1, 0], [0, 1], [1, 0], [1, 1]]


def test_a_frame_between_strides_is_neither_paid_nor_remembered():
    score = bonus_of("novelty", stride=2).scorer(1)
    steps = [
        Step({"image": torch.from_numpy(shades([x]))}, np.array([t]), [0][t % 2 :], [], [])
        for t, x in enumerate([1, 2, 2])
    ]
    assert [bool(score(step)[0, :2].any()) for step in steps] == [True, False, True]


def test_a_rare_feature_counts_most_by_hand():
    bonus = on_vectors(2)
    corners = torch.tensor([[x, y] for x in (-10.0, 10.0) for y in (-1.0, 1.0)], dtype=torch.float64)
    assert not bonus.score(None, torch.cat([corners[:, :1], corners], dim=1), Tensor.double)[1].any()
    score = bonus.scorer(1)
    path = [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 0.0]]
    paid = [score(Step({"vector": torch.tensor([x])}, np.array([t]), [0], [], []))[0, 0] for t, x in enumerate(path)]
    # The variances are 100 and 1, the ridge is 0.505, and there are 2 features.
    assert paid == pytest.approx([0, (2 * 100.505) ** -0.5, (2 * 1.505) ** -0.5, 0])


def test_images_earn_at_most_a_running_fifth_of_the_way_up_their_distances_and_vectors_have_no_ceiling():
    distances = torch.tensor([0, 0, 1, 2, 3, 4, 5, 60], dtype=torch.float64)
    records = torch.stack([distances, torch.arange(8.0).double()], dim=1)
    task = TaskSpec({"image": Entry("image", (8, 8, 3))}, ActionSpec("discrete", (), (2,)), frozen_features=1)
    bonus = Novelty(NoveltySettings(image_encoder="any"), task)
    assert bonus.score(None, records, Tensor.double)[0].tolist() == [0, 0, 1, 2, 2, 2, 2, 2]
    assert bonus.score(None, 11 * records, None)[0].max() == 2
    assert bonus.score(None, 0 * records, Tensor.double)[0].max() == 0
    assert float(bonus.score(None, 11 * records, Tensor.double)[0].max()) == pytest.approx(0.95 * 2 + 0.05 * 22)
    assert on_vectors(1).score(None, records, Tensor.double)[0].equal(distances)


def test_a_learner_with_no_new_frame_takes_the_ceiling_of_the_others():
    ceiling = Ceiling()
    ceiling(torch.zeros(4, dtype=torch.float64), lambda own: own + torch.tensor([5 * 0.5, 5]))
    assert ceiling.level == 0.5


def test_whitening_does_not_depend_on_the_batches_or_on_an_offset():
    x = torch.randn(200, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) @ torch.rand(5, 5).double()
    whitening = Whitening(5)
    for part in (x + 1e4).split([0, 1, 60, 139]):
        whitening.add(part, Tensor.double)
    covariance = x.T.cov(correction=0)
    expected = torch.linalg.inv(covariance + RIDGE * covariance.trace() / 5 * torch.eye(5)) / 5
    torch.testing.assert_close(whitening.matrix @ whitening.matrix.T, expected.float(), rtol=1e-3, atol=1e-4)


def test_equal_embeddings_fit_nothing():
    whitening = Whitening(3)
    whitening.add(torch.full((7, 3), 0.1, dtype=torch.float64), Tensor.double)
    assert not whitening.matrix.any()


@pytest.mark.parametrize("capacity", [1, 5, 100])
def test_the_batched_search_is_a_plain_one_through_resets_refits_and_overflow(capacity):
    torch.manual_seed(capacity)
    states, plain = EpisodeStates(4, 6, capacity), [[] for _ in range(4)]
    for t in range(80):
        if t % 7 == 0:
            states.measure_by(matrix := torch.randn(6, 6))
        x = 1000 + torch.randn(4, 6)
        first = torch.rand(4) < (0.05 if t else 1)
        rows = (first | (torch.rand(4) < 0.7)).nonzero()[:, 0]
        states.begin(first.nonzero()[:, 0], x[first])
        plain = [[] if is_first else seen for seen, is_first in zip(plain, first, strict=True)]
        expected = [
            min([float(((x[row] - y) @ matrix).norm()) for y in plain[row][-capacity:]], default=0) for row in rows
        ]
        if len(rows):
            assert states.add(rows, x[rows]).tolist() == pytest.approx(expected, rel=1e-3)
        for row in rows:
            plain[row].append(x[row])
    assert states._states.shape[1] <= capacity
