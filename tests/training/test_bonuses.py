"""The bonuses within training."""

import functools
import shutil

import numpy as np
import pytest

import helm_rllib
from helm_rllib.envs.outcomes import Outcome
from helm_rllib.errors import UserError
from helm_rllib.storage.checkpoints import newest_checkpoint
from helm_rllib.training.logs.bonus_warning import drowning, promptest
from tests.helpers import CUE, WALK, rows_of, tiny
from tests.training.combinations import experiment_for
from tests.training.test_batches import learner_of

pytestmark = pytest.mark.usefixtures("local_ray")


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(("algorithm", "exploration"), [("ppo", "vis_ngu"), ("impala", "ld"), ("r2d2", "vis_rnd")])
def test_the_bonus_reaches_the_policy_and_scale_zero_is_no_bonus(models, trainer_for, algorithm, exploration):
    def actor(method, **changes):
        trainer = trainer_for(experiment_for(models, None, algorithm, "none", method, **changes))
        agent = learner_of(trainer).agent
        assert method == "none" or not set(agent.policy.parameters()) & set(agent.bonus.parameters())
        trainer.iterate()
        return trainer.checkpoint().group("policy")["actor.3.weight"]

    zero, some = (actor(exploration, exploration__bonus_scale=scale) for scale in (0, 1))
    assert not np.allclose(zero, some, atol=1e-5)
    if algorithm != "impala":  # whose second value head takes random numbers
        assert np.array_equal(zero, actor("none"))


def test_a_bonus_may_decay_be_normalised_be_the_only_reward_and_have_a_lifelong_factor(models, trainer_for):
    def rewards(**changes):
        changes = {f"exploration__{key}": value for key, value in ({"stride": 2, "bonus_scale": 2} | changes).items()}
        trainer = trainer_for(tiny(models, "none", "ground_truth_ngu", WALK, **changes))
        return learner_of(trainer).reward_source(trainer.algorithm.env_runner.sample(), env_steps=75)

    plain, alone = rewards(), rewards(decay_steps=100, normalise=True, only_bonus=True)
    scored = plain.bonus > 0
    assert np.array_equal(plain.total, 1 + 2 * plain.bonus)
    assert np.array_equal(alone.total, 0.5 * alone.bonus)
    assert alone.logged["reward_per_step"] == 1
    assert not alone.bonus[~scored].any()
    np.testing.assert_allclose(
        alone.bonus[scored], (plain.bonus[scored] - plain.bonus[scored].mean()) / plain.bonus[scored].std(), atol=1e-5
    )
    factors = rewards(lifelong_factor=True).bonus[scored] / plain.bonus[scored]
    assert factors.min() == pytest.approx(1)
    assert 1.3 < factors.max() <= 5


def test_a_caption_is_encoded_once_and_the_policy_never_sees_it(models, trainer_for):
    trainer = trainer_for(tiny(models, "none", "lang_ngu", WALK, exploration__stride=1))
    episodes = trainer.algorithm.env_runner.sample()
    counters = trainer._context.counters()
    assert (counters["encoded"], counters["requests"] <= 3) == (3, True)
    assert list(episodes[0].get_observations()) == ["image"]


@pytest.mark.parametrize(
    ("method", "entry"),
    [("lang_ngu", "caption"), ("lang_rnd", "caption"), ("ld", "caption"), ("ground_truth_ngu", "position")],
)
def test_an_env_without_what_the_bonus_reads_is_refused_before_training(models, tmp_path, method, entry):
    with pytest.raises(UserError, match=rf'gives no info\["{entry}"\]'):
        helm_rllib.train(tiny(models, "none", method, CUE), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_controllable_state_from_an_earlier_run_stays_frozen_and_outlives_that_run(models, ld_run, tmp_path):
    first = helm_rllib.train(tiny(models, "none", "vis_ngu", WALK), tmp_path / "first")
    learned = {
        k: v for k, v in newest_checkpoint(first / "checkpoints").group("bonus").items() if k.startswith("controllable")
    }
    second = helm_rllib.train(
        tiny(models, "none", "vis_ngu", WALK, seed=1, exploration__source_run=str(first)), tmp_path / "b"
    )
    with pytest.raises(UserError, match="s_ld needs a run of ld"):
        helm_rllib.train(experiment_for(models, first, "ppo", "none", "s_ld"), tmp_path / "c")
    with pytest.raises(UserError, match="other frames or actions"):
        helm_rllib.train(
            experiment_for(models, ld_run, "ppo", "none", "s_ld", env__id="MiniGrid-Empty-5x5-v0"), tmp_path / "c"
        )
    shutil.rmtree(first)
    (second / "config.yaml").write_text(
        (second / "config.yaml").read_text().replace("env_steps: 256", "env_steps: 500")
    )
    helm_rllib.resume(second)
    checkpoint = newest_checkpoint(second / "checkpoints")
    assert same({name: checkpoint.group("bonus")[name] for name in learned}, learned)
    assert checkpoint.progress["env_steps"] >= 500
    assert "controllable_loss" not in rows_of(second)[-1]


def window(time_outs, pays=0.5):
    return [Outcome(0, 600, False, "goal", False, {})] * time_outs + [Outcome(pays, 9, True, "goal", True, {})] * (
        100 - time_outs
    )


@pytest.mark.parametrize(
    ("windows", "bonus", "warning"),
    [
        ([window(20), window(0), window(60)], 1.4, "60% of episodes now time out, up from 0%"),
        ([window(0), window(20)], 1.4, None),
        ([window(0), window(60)], 0.01, None),  # the bonus cannot be the cause
        ([window(100), window(98), window(60)], 1.4, None),  # a hard task, being learned
        ([window(0)[:5], window(95)], 1.4, None),  # short episodes end first
        ([window(0, pays=0), window(90, pays=0)], 1.4, None),  # it has learned to keep out of the lava
        ([window(0)], 6, "it pays 6 in an episode, and the task at most 0.5"),
        ([window(100)], 11, "the task has paid nothing yet"),
    ],
)
def test_when_a_bonus_drowns_the_task(models, windows, bonus, warning):
    *before, now = windows
    earlier = functools.reduce(promptest, before, None)
    paid = np.mean([each.task_return for each in now])
    row = {"bonus_per_episode": bonus, "bonus_share": bonus / (bonus + paid), "task_return": paid}
    text = drowning(tiny(models, exploration="lse_ngu"), row, now, earlier)
    assert warning in text if warning else text is None
    assert not drowning(tiny(models, exploration="lse_ngu", exploration__only_bonus=True), row, now, earlier)


def test_a_run_warns_of_it_once(models, trainer_for, warnings):
    trainer = trainer_for(tiny(models, "none", "ground_truth_ngu", WALK, exploration__bonus_scale=1000))
    assert [trainer.iterate()["bonus_drowns"] for _ in range(2)] == [1, 1]
    assert [text.startswith("the bonus drowns") for text in warnings] == [True]


def test_a_network_from_an_earlier_run_keeps_its_own_whitening(models, ld_run, trainer_for):
    experiment = experiment_for(models, ld_run, "ppo", "none", "s_ld", exploration__encoder="patch_cnn")
    saved = trainer_for(experiment).checkpoint()
    given, bonus = saved.group("from_source_run"), saved.group("bonus")
    assert any(name.endswith(".whitening") for name in given) and same({name: bonus[name] for name in given}, given)
    [own] = [array for name, array in bonus.items() if name.endswith(".whitening") and name not in given]
    assert np.array_equal(own, saved.group("statistics")["image_patch_whitening"])
