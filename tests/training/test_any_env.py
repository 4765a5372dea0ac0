"""Every kind of observation and action trains, evaluates and is inspected."""

import json
import re

import pytest

import helm_rllib
from helm_rllib.errors import UserError
from tests.helpers import record_of, rows_of, tiny

SPACES = "tests.odd_envs:Spaces"


def on_spaces(models, seen, acts, algorithm="ppo", memory="none", exploration="none", **changes):
    kwargs = {"seen": seen, "acts": acts}
    return tiny(models, memory, exploration, SPACES, algorithm, env__kwargs=kwargs, env__inputs="all", **changes)


@pytest.mark.parametrize(
    "case",
    [
        ("stack", "multi_discrete", "ppo", "helm_v2", "lse_ngu"),
        ("nested", "box", "ppo", "gru", "vis_ngu"),
        ("nested", "discrete", "r2d2", "bag", "vis_rnd"),
        ("stack", "box", "impala", "trail", "lse_ngu"),
        ("label", "discrete", "r2d2", "tape", "vis_rnd"),
        ("depth", "multi_binary", "impala", "helm", "e3b"),
        ("tuple", "box", "impala", "helm_v2", "e3b"),
        ("huge", "multi_binary", "ppo", "bag", "noveld"),
        ("label", "discrete", "r2d2", "lstm", "etd"),
        ("label", "multi_discrete", "impala", "helm_cs", "vis_rnd"),
    ],
    ids="-".join,
)
def test_it_trains_evaluates_and_is_inspected(case, models, local_ray, cli, tmp_path):
    run = helm_rllib.train(on_spaces(models, *case), tmp_path / "run")
    assert rows_of(run)[-1]["learner_updates"] > 0
    result = cli("evaluate", run, "--episodes", 6, "--json", "--video", tmp_path / "a.gif")
    assert (json.loads(result.out)["episode_length"], json.loads(result.out)["video_frames"]) == (3, 20), result.err
    assert cli("inspect", run, "--out", tmp_path / "a.html", "--wipe-at", 1).code == 0
    shown = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', (tmp_path / "a.html").read_text(), re.DOTALL)[1])
    assert len(shown["actionNames"]) == len(shown["probabilities"][0]) and shown["novelty"]["bonus"]
    env = helm_rllib.make_env(run / "config.yaml")
    assert helm_rllib.load_agent(run).act(env.reset(seed=0)[0]) in env.action_space
    if not record_of(run)["task"]["height"]:
        assert not any(models.encoder in name for name in shown["models"])


@pytest.mark.parametrize("algorithm", ["ppo", "impala"])
@pytest.mark.parametrize("acts", ["multi_discrete", "multi_binary", "box"])
def test_every_part_of_an_action_is_learned(acts, algorithm, models, trainer_for):
    trainer = trainer_for(on_spaces(models, "label", acts, algorithm))
    returns = [trainer.iterate()["task_return"] for _ in range(25)]
    assert returns[0] < 1.8 and returns[-1] > 2.6


@pytest.mark.parametrize(
    ("case", "changes", "message"),
    [
        (("rgb", "box", "r2d2"), {}, "r2d2 takes Discrete actions only"),
        (("label", "discrete", "ppo", "shelm"), {}, "shelm needs an image"),
        (("label", "discrete", "ppo", "none", "lse_ngu"), {}, "needs an image.*choose vis_ngu"),
        (("label", "discrete"), {"policy__image_encoder": "clip-rn50"}, "policy.image_encoder needs an image"),
        (("label", "discrete"), {"env__noisy_tv_action": 0}, "needs an image"),
        (("rgb", "discrete"), {"policy__encoder": "none"}, "sees nothing"),
    ],
)
def test_a_method_says_before_training_what_it_lacks(case, changes, message, models, tmp_path):
    with pytest.raises(UserError, match=message):
        helm_rllib.train(on_spaces(models, *case, **changes), tmp_path / "run")
    assert not (tmp_path / "run").exists()
