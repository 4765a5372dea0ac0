"""`pytest -m product` runs all combinations; by default a third of them, which hold every pair."""

import itertools

import pytest
import torch

from helm_rllib.config.variants import VARIANTS
from tests.training.combinations import check_a_gradient_step, experiment_for, parts_without_gradient
from tests.training.test_batches import learner_of

ALGORITHMS, MEMORIES, EXPLORATIONS = (list(VARIANTS[name][1]) for name in ("algorithm", "memory", "exploration"))
PAIRS = {
    (ALGORITHMS[(m + e) % len(ALGORITHMS)], memory, exploration)
    for m, memory in enumerate(MEMORIES)
    for e, exploration in enumerate(EXPLORATIONS)
}
PRODUCT = list(itertools.product(ALGORITHMS, MEMORIES, EXPLORATIONS))


def test_the_quick_combinations_hold_every_pair():
    for a, b in itertools.combinations(range(3), 2):
        assert {(each[a], each[b]) for each in PAIRS} == {(each[a], each[b]) for each in PRODUCT}


@pytest.mark.parametrize("part", ["actor", "critic", "image", "core"])
def test_the_check_notices_a_part_that_only_weight_decay_moves(models, trainer_for, part):
    trainer = trainer_for(experiment_for(models, None, "ppo", "lstm", "none"))
    for parameter in learner_of(trainer).agent.policy.get_submodule(part).parameters():
        parameter.register_hook(torch.zeros_like)
    trainer.iterate()
    assert parts_without_gradient(trainer.checkpoint()) == [part]


@pytest.mark.product
@pytest.mark.parametrize(
    "choice", [pytest.param(c, marks=[] if c in PAIRS else pytest.mark.long) for c in PRODUCT], ids="-".join
)
def test_a_gradient_step(models, ld_run, trainer_for, choice):
    check_a_gradient_step(trainer_for(experiment_for(models, ld_run, *choice)), choice[2])


@pytest.mark.parametrize(
    "choice", [("ppo", "helm_v2", "lse_ngu"), ("impala", "lstm", "vis_ngu"), ("r2d2", "lstm", "s_ld")], ids="-".join
)
def test_a_run_repeats_exactly(models, ld_run, trainer_for, choice):
    rows = [check_a_gradient_step(trainer_for(experiment_for(models, ld_run, *choice)), choice[2]) for _ in range(2)]
    first, second = ({k: v for k, v in row.items() if k != "seconds" and not k.startswith("pool_")} for row in rows)
    assert first == second
