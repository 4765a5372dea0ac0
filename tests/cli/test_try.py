import json
from dataclasses import replace

import numpy as np
import pytest

from helm_rllib import load_experiment
from helm_rllib.analysis.against_random import verdict
from helm_rllib.config.env import EnvSettings
from helm_rllib.config.overrides import apply_overrides
from helm_rllib.envs import survey
from helm_rllib.envs.task import Task
from helm_rllib.training.choices import choose

PIXELS, NUMBERS = Task(56, 56, 7, reads_goal=False), Task(0, 0, 2, reads_goal=False, vectors={"vector": 4})
GRID = survey.Survey(PIXELS, 12, 640, 0.0, signals=0, new_share=0.1, captions_name_goals=False, step_seconds=1e-4)
GOALS = replace(GRID, task=replace(PIXELS, reads_goal=True), captions_name_goals=True, success_rate=0.25, signals=11)


def chosen(facts, cpus=2):
    settings = {key: value for choice in choose(facts, cpus) for key, value in choice.settings.items()}
    return load_experiment(apply_overrides({"env": {"id": "Any-v0"}}, settings))


@pytest.mark.parametrize(
    ("facts", "goal", "memory", "bonus", "bonus_encoder"),
    [
        (GRID, "words", "bag", "novelty", None),
        (replace(GRID, signals=500), "words", "gru", "none", None),
        (replace(GRID, new_share=0.5), "words", "gru", "novelty", "student:clip-vit-b-32"),
        (replace(GRID, new_share=0.5, signals=10), "words", "gru", "none", None),
        (replace(GRID, task=NUMBERS, new_share=1.0), "words", "gru", "novelty", None),
        (replace(GRID, task=NUMBERS, signals=500), "words", "gru", "none", None),
        (GOALS, "grounded", "none", "none", None),
        (replace(GOALS, success_rate=0.0), "words", "bag", "novelty", None),
        (replace(GOALS, captions_name_goals=False), "words", "bag", "novelty", None),
    ],
)
def test_the_rules(facts, goal, memory, bonus, bonus_encoder):
    experiment = chosen(facts)
    assert (experiment.policy.goal, experiment.memory.method, experiment.exploration.method) == (goal, memory, bonus)
    assert getattr(experiment.exploration, "image_encoder", None) == bonus_encoder


def test_any_survey_gives_a_valid_experiment_of_32_envs():
    generator = np.random.default_rng(0)
    for _ in range(100):
        episodes = int(generator.choice([0, 5, 4000]))
        facts = survey.Survey(
            [PIXELS, NUMBERS, GOALS.task][generator.integers(3)],
            episodes,
            episodes and int(generator.choice([1, 9, 50, 3000])),
            [None, 0.0, 0.5][generator.integers(3)],
            int(generator.choice([0, 5, 5000])),
            generator.random(),
            bool(generator.integers(2)),
            generator.choice([1e-5, 1e-2]),
        )
        experiment = chosen(facts, int(generator.choice([1, 64])))
        assert (experiment.resources.envs, experiment.env.max_episode_steps) == (32, None if episodes else 1000)


@pytest.mark.parametrize(
    ("rewards", "terminations", "signals"),
    [
        ([0, 0, 1, 0], [False, True, True, False], 1),  # an ending that pays nothing loses nothing
        ([1, 1, 1, 1], [False, True, False, True], 2),  # CartPole
        ([-1, -1, -1, -1], [False] * 4, 0),  # MountainCar
    ],
)
def test_signals(rewards, terminations, signals):
    assert survey.count_signals(rewards, terminations) == signals


def test_a_survey_of_real_envs(monkeypatch):
    monkeypatch.setattr(survey, "SURVEY_STEPS", 1000)
    pole, baby = (survey.survey(EnvSettings(id=name)) for name in ("CartPole-v1", "BabyAI-GoToLocal-v0"))
    assert (pole.signals, pole.new_share, pole.success_rate, pole.captions_name_goals) == (
        pole.episodes,
        1,
        None,
        False,
    )
    assert (baby.longest_episode, baby.captions_name_goals) == (64, True)
    assert baby.signals == round(baby.success_rate * baby.episodes) > 0


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ([1] * 40, "better"),
        ([0] * 40, "worse"),
        ([0, 1] * 20, "cannot be told"),
        ([1, 1] + [1, 0] * 19, "cannot be told"),
    ],
)
def test_the_verdict(agent, words):
    assert words in verdict(agent, [0, 1] * 20)


def test_it_learns_a_task_that_needs_memory_and_leaves_its_files(cli, local_ray, tmp_path):
    run = tmp_path / "run"
    result = cli("try", "tests.toy_envs:Cue-v0", "--set", "env.kwargs.delay=1", "--set", "env_steps=12k", "--out", run)
    assert result.code == 0, result.err
    lines = {line.split()[0]: line for line in result.out.splitlines() if line.strip()}
    assert "gru over 8 steps" in lines["memory"]
    assert "plays better than random" in result.out
    again = json.loads(cli("evaluate", run, "--json", "--video", tmp_path / "again.mp4").out)
    assert lines["agent"].split()[1] == f"{again['success_rate']:.0%}"
    assert again["success_rate"] > 0.9 > 0.7 > int(lines["random"].split()[1][:-1]) / 100
    assert all((run / name).stat().st_size for name in ("video.mp4", "inspect.html"))
    assert load_experiment(run / "config.yaml").env.kwargs == {"delay": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["CartPol-v1"], "CartPole"),
        (["CartPole-v1", "--set", "env.id=Acrobot-v1"], "remove --set env.id"),
        (["CartPole-v1", "--set", "memory.lenght=3"], "memory.length"),
        (["CartPole-v1", "--out", "."], "--out"),
    ],
)
def test_mistakes_train_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").touch()
    result = cli("try", *arguments)
    assert (result.code, message in result.err) == (2, True), result.err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
