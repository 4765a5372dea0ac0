import numpy as np
import pytest
import torch
from torch import Tensor

import helm_rllib
from helm_rllib.agent.acting import TrainedRun
from helm_rllib.analysis.inspector.content import content_of
from helm_rllib.config.exploration import TravelNoveltySettings
from helm_rllib.exploration.base import Step
from helm_rllib.exploration.travel_novelty import JOLT, LAG, WHOLLY_NEW, Trails, TravelNovelty, travel
from helm_rllib.specs import ActionSpec, Entry, TaskSpec
from tests.exploration.bonuses import shades
from tests.helpers import CUE, rows_of, tiny


def test_the_equation_by_hand():
    ages = torch.tensor([1, 2, 24, 25]).expand(5, -1)
    distances = torch.tensor(
        [[0.5, 0.7, 1.3, 1.0], [0.5, 0.1, 1.3, 1.0], [1.0, 0.7, 0.5, 1.0], [0.5, 0.7, 0, 0], [0.5, 0.7, 1.3, 1.0]]
    )
    paid = travel(distances, ages, torch.tensor([25, 25, 25, 2, 0]))
    assert paid.tolist() == pytest.approx([(1 - 0.3) * 0.35, (1 - 0.3) * 0.1, 0, (0.7 - 0.3) * 0.35, 0])


@pytest.mark.parametrize("capacity", [LAG, 30, 200])
def test_the_batched_search_is_a_plain_one_through_resets_refits_and_overflow(capacity):
    torch.manual_seed(capacity)
    trails, plain, x = Trails(4, 16, capacity), [[] for _ in range(4)], torch.zeros(4, 16)
    paid = []
    for t in range(120):
        if t % 7 == 0:
            trails.measure_by(mean := torch.randn(16) / 4, matrix := torch.randn(16, 16))
        x = 0.9 * x + torch.randn(4, 16)
        for row in np.flatnonzero(torch.rand(4) < 0.015):
            trails.begin(torch.tensor([row]))
            plain[row] = []
        rows = torch.randperm(4)[:3].sort().values
        for row, bonus in zip(rows, trails.add(rows, x[rows]), strict=True):
            plain[row].append(x[row])
            *earlier, now = torch.nn.functional.normalize((torch.stack(plain[row][-capacity - 1 :]) - mean) @ matrix)
            d = [float((now - each).norm()) for each in earlier] or [0]
            expected = max(0, min(d[: 1 - LAG] or d[:1]) - JOLT * d[-1]) * min(*d, WHOLLY_NEW)
            paid.append((float(bonus), expected))
    assert np.count_nonzero(paid) > len(paid)
    np.testing.assert_allclose(*np.transpose(paid), atol=1e-4)


def test_a_walk_earns_more_than_a_circle_a_shuffle_or_a_crawl_and_a_repeat_earns_nothing():
    generator = torch.Generator().manual_seed(0)
    waves, phases = torch.randn(64, generator=generator), 7 * torch.rand(64, generator=generator)
    t = torch.arange(120.0)
    places = torch.stack([t / 2, t % 20 / 2 + t / 1000, torch.randperm(120, generator=generator) / 2, t / 100, t / 2])
    task = TaskSpec({"image": Entry("image", (20, 20, 3))}, ActionSpec("discrete", (), (2,)), frozen_features=64)
    bonus = TravelNovelty(TravelNoveltySettings(), task)
    scenery = torch.cos(torch.arange(2000.0)[:, None] * waves + phases).double()
    assert not bonus.score(None, torch.column_stack([scenery[:, 0], scenery]), Tensor.double)[1].any()
    score, earned = bonus.scorer(5), np.zeros(5)
    for age in range(120):
        frames = {"image": torch.from_numpy(shades([age] * 4 + [0]))}
        embeddings = torch.cos(places[:, age, None] * waves + phases).numpy()
        earned += score(Step(frames, np.full(5, age), range(5), [], list(embeddings)))[:, 0]
    assert earned[0] > 3 * earned[1:].max() > 0
    assert earned[4] == 0


@pytest.mark.parametrize("algorithm", ["ppo", "r2d2"])
def test_it_trains_unbalanced_and_the_inspector_shows_it(models, local_ray, tmp_path, algorithm):
    run = helm_rllib.train(tiny(models, "none", "travel_novelty", CUE, algorithm, env_steps=400), tmp_path / "run")
    assert rows_of(run)[-1]["bonus_per_step"] > 0
    assert not TrainedRun(run).checkpoint.group("weighting")["balance.sums"].any()
    assert max(content_of(TrainedRun(run), 0, 100, None)["novelty"]["bonus"].values()) > 0
