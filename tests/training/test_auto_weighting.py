"""`weighting: auto` and `novelty` within training."""

import shutil

import numpy as np
import pytest

import helm_rllib
from helm_rllib.envs import inspection
from helm_rllib.errors import UserError
from helm_rllib.training.api import agent_spec_of
from tests.helpers import CUE, SMALL, WALK, record_of, tiny
from tests.training.combinations import experiment_for, parts_without_gradient
from tests.training.test_bonuses import same

pytestmark = pytest.mark.usefixtures("local_ray")
LOCK, SPACES = "tests.toy_envs:Lock", "tests.odd_envs:Spaces"
FIRST_VISITS = {"exploration__image_encoder": None}


@pytest.mark.parametrize("algorithm", SMALL)
def test_novelty_opens_a_lock_that_chance_does_not(models, trainer_for, algorithm):
    off_policy = {"replay_ratio": 4, "batch_size": 16, "epsilon_spread": 1, "gamma": 0.9} if algorithm == "r2d2" else {}

    def steps_to_open(method, limit, **changes):
        changes |= {f"algorithm__{key}": value for key, value in off_policy.items()}
        trainer = trainer_for(tiny(models, "none", method, LOCK, algorithm, env_steps=limit, **changes))
        while (row := trainer.iterate())["env_steps"] < limit:
            if (row["success_rate"] or 0) > 0.2:
                return row["env_steps"]
        return None

    steps = steps_to_open("novelty", 20_000, **FIRST_VISITS)
    assert steps
    assert not steps_to_open("none", steps)


@pytest.mark.parametrize("algorithm", SMALL)
def test_the_size_of_the_rewards_changes_nothing(models, trainer_for, algorithm):
    def trained(reward):
        trainer = trainer_for(
            experiment_for(models, None, algorithm, "none", "novelty", env__kwargs={"reward": reward}, env_steps=9999)
        )
        row = [trainer.iterate() for _ in range(3)][-1]
        return row, trainer.checkpoint().group("policy")

    (small, first), (large, second) = trained(1.0), trained(128.0)
    assert same(first, second)
    assert large["bonus_per_episode"] == 128 * small["bonus_per_episode"] > 0
    assert 0 < large["bonus_share"] == small["bonus_share"] < 1


@pytest.mark.parametrize(("algorithm", "method"), [("ppo", "vis_rnd"), ("impala", "lang_ngu"), ("r2d2", "ld")])
def test_the_papers_bonuses_take_it_and_a_restore_keeps_it(models, trainer_for, algorithm, method):
    experiment = experiment_for(models, None, algorithm, "gru", method, exploration__weighting="auto")
    trainer = trainer_for(experiment)
    assert [trainer.iterate() for _ in range(2)][-1]["bonus_per_step"] > 0
    saved = trainer.checkpoint()
    assert parts_without_gradient(saved) == []
    assert same(trainer_for(experiment, saved).checkpoint().group("weighting"), saved.group("weighting"))


@pytest.mark.parametrize(("algorithm", "seen", "acts"), [("ppo", "tuple", "box"), ("impala", "huge", "multi_discrete")])
def test_a_vector_needs_no_encoder_and_any_action_will_do(models, trainer_for, algorithm, seen, acts):
    kwargs = {"seen": seen, "acts": acts}
    trainer = trainer_for(
        tiny(models, "none", "novelty", SPACES, algorithm, env__kwargs=kwargs, env_steps=9999, **FIRST_VISITS)
    )
    first, second = trainer.iterate(), trainer.iterate()
    assert first["bonus_size"] == 0 < second["bonus_size"]  # the first batch only fits the whitening


def test_a_task_that_never_pays_has_values_of_exactly_zero(models, trainer_for):
    trainer = trainer_for(tiny(models, "none", "novelty", WALK, env__kwargs={"reward": 0.0}, **FIRST_VISITS))
    row = [trainer.iterate() for _ in range(3)][-1]
    assert (row["value_loss"], row["bonus_share"], row["bonus_per_episode"]) == (0, 1, 1)
    assert np.abs(trainer.checkpoint().group("policy")["bonus_critic.3.weight"]).max() > 0


@pytest.mark.parametrize("algorithm", SMALL)
def test_a_penalty_on_every_step_is_learned_as_no_reward_and_logged_as_it_is(models, trainer_for, algorithm):
    def trained(reward):
        kwargs = {"reward": reward, "truncate": True, "lengths": [5]}
        trainer = trainer_for(
            experiment_for(models, None, algorithm, "none", "novelty", env__kwargs=kwargs, env_steps=9999)
        )
        return [trainer.iterate() for _ in range(3)][-1], trainer.checkpoint().group("policy")

    (_, unpaid), (row, penalised) = trained(0.0), trained(-1.0)
    assert same(unpaid, penalised)
    assert (row["task_return"], row["reward_per_step"]) == (-5, -1)


def test_frames_that_never_repeat_need_an_encoder(models, warnings):
    inspection.warn_once.cache_clear()
    with pytest.raises(UserError, match=r"never repeat.*set exploration\.image_encoder"):
        agent_spec_of(tiny(models, "none", "novelty", SPACES, **FIRST_VISITS))
    agent_spec_of(tiny(models, "none", "novelty", SPACES))
    agent_spec_of(tiny(models, "none", "novelty", WALK, **FIRST_VISITS))
    assert warnings == []
    agent_spec_of(tiny(models, "none", "novelty", CUE, env__max_episode_steps=2, **FIRST_VISITS))
    assert ["never repeat in an episode" in text for text in warnings] == [True]


def test_a_scale_that_auto_ignores_is_pointed_out(warnings):
    inspection.warn_once.cache_clear()
    agent_spec_of(helm_rllib.load_experiment("explore", {"exploration": {"weighting": "auto", "bonus_scale": 3}}))
    assert ["bonus_scale has no effect" in text for text in warnings] == [True]


def test_the_patches_statistics_reach_the_policy_and_the_bonus_and_a_restore_keeps_them(models, trainer_for):
    changes = {"policy__encoder": "patch_cnn", "exploration__encoder": "patch_cnn", "precision__policy": "bfloat16"}
    experiment = tiny(models, "none", "e3b", WALK, **changes)
    trainer = trainer_for(experiment)
    trainer.iterate()
    saved = trainer.checkpoint()
    assert trainer.policy_precision() == "bfloat16"
    for checkpoint in (saved, trainer_for(experiment, saved).checkpoint()):
        for group in ("policy", "bonus"):
            [whitening] = [x for name, x in checkpoint.group(group).items() if name.endswith(".whitening")]
            assert np.array_equal(whitening, saved.group("statistics")["image_patch_whitening"])


def test_the_precision_that_auto_chose_is_true_and_report_says_when_it_differs(models, tmp_path, monkeypatch, cli):
    monkeypatch.setattr("helm_rllib.agent.policy.has_native_bfloat16", lambda _: True)
    vectors = helm_rllib.train(tiny(models, env="CartPole-v1", precision__policy="auto"), tmp_path / "vectors")
    first = helm_rllib.train(tiny(models, precision__policy="auto"), tmp_path / "runs/first")
    assert [record_of(run)["policy_precision"] for run in (vectors, first)] == ["float32", "bfloat16"]

    monkeypatch.setattr("helm_rllib.agent.policy.has_native_bfloat16", lambda _: False)
    config = shutil.copytree(first, tmp_path / "runs/moved") / "config.yaml"
    config.write_text(config.read_text().replace("env_steps: 256", "env_steps: 400"))
    helm_rllib.resume(config.parent)
    report = " ".join(cli("report", tmp_path / "runs", "--out", tmp_path / "report").out.split())
    assert "changed during training, in policy_precision" in report
    assert "some runs trained in bfloat16 and some in float32" in report


def test_each_ablation_of_the_benchmarks_learns_otherwise_than_the_whole(models, trainer_for):
    def trained(method):
        changes = {"exploration": {"method": method, "weighting": "auto"}, "policy.encoder": "patch_cnn"}
        trainer = trainer_for(helm_rllib.load_experiment(tiny(models, "none", "none", CUE, env_steps=9999), changes))
        return [trainer.iterate()["policy_loss"] for _ in range(3)]

    parts = ["NoFrames", "NoPatches", "NoRarity", "NoBalance", "NoFade", "NoBarrier"]
    whole = trained("novelty")
    assert trained("benchmarks.evidence.ablations:Novelty") == whole
    assert [part for part in parts if trained(f"benchmarks.evidence.ablations:{part}") == whole] == []
