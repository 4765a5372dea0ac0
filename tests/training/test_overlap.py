"""`resources.overlap` changes when envs step, and nothing that they see."""

import contextlib
import itertools

import numpy as np
import pytest
import ray

from helm_rllib.errors import UserError
from helm_rllib.pool.launch import RunningPool
from helm_rllib.pool.turns import pass_turn, take_turns
from helm_rllib.rllib.connectors import RECORDS, SLOT
from tests.helpers import WALK, tiny
from tests.toy_envs import Walk
from tests.training.test_bonuses import same

OVERLAP = {"resources__overlap": True, "resources__pool__replicas": 1}


@pytest.fixture(scope="module")
def pool(models, local_ray):
    with contextlib.closing(RunningPool(tiny(models, **OVERLAP).resources, "overlap")) as running:
        yield running.address


def test_jobs_alternate_until_each_ends_and_an_error_ends_the_others():
    events = []

    def job(name, turns):
        try:
            for _ in range(turns):
                events.append(name)
                pass_turn()
            return {"a": 1, "b": 2}[name]
        finally:
            events.append(name.upper())

    assert take_turns([lambda: job("a", 3), lambda: job("b", 1)]) == [1, 2]
    assert "".join(events) == "abaBaA"
    events.clear()
    with pytest.raises(KeyError):
        take_turns([lambda: job("a", 9), lambda: job("c", 1)])
    assert "".join(events) == "acaCA"


def test_every_env_sees_and_earns_what_it_does_in_a_whole_runner(models, pool, trainer_for):
    def by_slot(**changes):
        experiment = tiny(models, "helm_v2", "novelty", WALK, "r2d2", env__kwargs={"lengths": [99]}, **changes)
        episodes = trainer_for(experiment, pool=pool).algorithm.env_runner.sample()
        return {
            each.custom_data[SLOT]: [
                *each.get_observations().values(),
                each.get_extra_model_outputs(RECORDS),
                np.exp(each.get_extra_model_outputs("action_dist_inputs")),  # which holds the env's epsilon
            ]
            for each in episodes
        }

    whole, halved = by_slot(), by_slot(**OVERLAP)
    assert list(halved) == list(whole) == list(range(8))
    for slot, parts in whole.items():
        for expected, found in zip(parts, halved[slot], strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_one_half_steps_while_the_other_has_a_request_out(models, pool, trainer_for, monkeypatch):
    experiment = tiny(models, "helm_v2", env=WALK, env__kwargs={"lengths": [99]}, **OVERLAP)
    runner = trainer_for(experiment, pool=pool).algorithm.env_runner
    runner.sample()
    events, step, get = [], Walk.step, ray.get
    monkeypatch.setattr(Walk, "step", lambda *arguments: events.append("s") or step(*arguments))
    monkeypatch.setattr(ray, "get", lambda asked: events.append("w") or get(asked))
    runner.sample()
    assert "".join(events) == "ssss" + "ssssw" * 31 + "w"


@pytest.mark.parametrize(
    ("algorithm", "runners", "learners"),
    [
        ("ppo", 0, 0),
        pytest.param("impala", 1, 0, marks=pytest.mark.long),
        pytest.param("r2d2", 2, 2, marks=pytest.mark.long),
    ],
)
def test_both_halves_are_counted_and_get_the_new_weights(models, pool, trainer_for, algorithm, runners, learners):
    sizes = {"env_runners": runners, "learners": learners, "cpus_per_runner": 0.25, "cpus_per_learner": 0.25}
    sizes = {f"resources__{key}": value for key, value in sizes.items()}
    experiment = tiny(models, "helm_v2", "novelty", WALK, algorithm, env__kwargs={"lengths": [16]}, **OVERLAP, **sizes)
    trainer = trainer_for(experiment, pool=pool)
    before = trainer.checkpoint().group("policy")
    row = [trainer.iterate() for _ in range(3)][-1]
    assert row["task_return"] == 16
    assert row["episodes"] * 16 == row["env_steps"] >= 3 * 128
    halves = trainer.algorithm.env_runner_group.foreach_env_runner(
        lambda runner: [half.module.policy.state_dict() for half in (runner, *runner.others)],
        local_env_runner=not runners,
    )
    assert len(halves) == max(1, runners)
    assert all(same(first, second) and not same(first, before) for first, second in halves)


def test_a_seed_gives_the_same_actions_each_time_and_each_half_has_its_own(models, pool, trainer_for):
    def actions():
        experiment = tiny(models, "helm_v2", env=WALK, env__kwargs={"lengths": [99]}, **OVERLAP)
        episodes = trainer_for(experiment, pool=pool).algorithm.env_runner.sample()
        return [each.get_actions().tolist() for each in episodes]

    first = actions()
    assert first == actions()
    assert all(a != b for a, b in itertools.combinations(first, 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"resources__envs_per_runner": 7}, "needs an even"), ({"resources__pool__replicas": 0}, "needs a pool")],
)
def test_an_impossible_overlap_is_refused(models, change, message):
    with pytest.raises(UserError, match=message):
        tiny(models, "helm_v2", **OVERLAP | change)
