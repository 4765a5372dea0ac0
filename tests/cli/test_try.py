import json
from dataclasses import replace
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from helm_rllib import load_experiment
from helm_rllib.agent.video import for_watching
from helm_rllib.analysis.against_random import verdict
from helm_rllib.config.env import EnvSettings
from helm_rllib.config.overrides import apply_overrides
from helm_rllib.envs import survey
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.training.choices import choose

PIXELS, NUMBERS = Task(56, 56, 7, reads_goal=False), Task(0, 0, 2, reads_goal=False, vectors={"vector": 4})
GRID = survey.Survey(PIXELS, True, 640, 0.0, 0, False, new_share=0.1, captions_name_goals=False, step_seconds=1e-4)
GOALS = replace(GRID, task=replace(PIXELS, reads_goal=True), captions_name_goals=True, success_rate=0.25, signals=11)


def chosen(facts, cpus=2, own=None):
    settings = {key: value for choice in choose(facts, cpus, own or {}) for key, value in choice.settings.items()}
    return load_experiment(apply_overrides({"env": {"id": "Any-v0"}}, settings), own)


@pytest.mark.parametrize(
    ("facts", "goal", "memory", "bonus", "bonus_encoder"),
    [
        (GRID, "words", "trail", "novelty", None),
        (replace(GRID, has_briefing=True), "words", "tape", "novelty", None),
        (replace(GRID, has_briefing=True, signals=30), "words", "tape", "none", None),
        (replace(GRID, has_briefing=True, signals=500), "words", "gru", "none", None),
        (replace(GRID, has_briefing=True, signals=30, task=NUMBERS), "words", "gru", "novelty", None),
        (replace(GRID, signals=500), "words", "gru", "none", None),
        (replace(GRID, new_share=0.5), "words", "gru", "travel_novelty", "student:clip-vit-b-32"),
        (replace(GRID, new_share=0.5, signals=10), "words", "gru", "none", None),
        (replace(GRID, task=NUMBERS, new_share=1.0), "words", "gru", "novelty", None),
        (replace(GRID, task=NUMBERS, signals=500), "words", "gru", "none", None),
        (replace(GRID, task=NUMBERS, signals=8000, only_costs=True), "words", "gru", "novelty", None),
        (GOALS, "grounded", "none", "none", None),
        (replace(GOALS, success_rate=0.0), "words", "trail", "novelty", None),
        (replace(GOALS, success_rate=0.0, new_share=0.5), "grounded", "none", "goal_novelty", None),
        (replace(GOALS, success_rate=None, new_share=0.5, signals=500), "grounded", "none", "none", None),
        (replace(GOALS, captions_name_goals=False), "words", "trail", "novelty", None),
    ],
)
def test_the_rules(facts, goal, memory, bonus, bonus_encoder):
    experiment = chosen(facts)
    assert (experiment.policy.goal, experiment.memory.method, experiment.exploration.method) == (goal, memory, bonus)
    assert getattr(experiment.exploration, "image_encoder", None) == bonus_encoder


def test_any_survey_gives_a_valid_experiment_of_32_envs():
    generator = np.random.default_rng(0)
    for _ in range(100):
        facts = survey.Survey(
            [PIXELS, NUMBERS, GOALS.task][generator.integers(3)],
            bool(generator.integers(2)),
            int(generator.choice([0, 1, 9, 50, 3000])),
            [None, 0.0, 0.5][generator.integers(3)],
            int(generator.choice([0, 5, 5000])),
            bool(generator.integers(2)),
            generator.random(),
            bool(generator.integers(2)),
            generator.choice([1e-5, 1e-2]),
        )
        experiment = chosen(facts, int(generator.choice([1, 64])))
        limit = None if facts.has_time_limit else max(1000, 10 * facts.longest_episode)
        assert (experiment.resources.envs, experiment.env.max_episode_steps) == (32, limit)


def test_the_users_settings_win_and_are_shown():
    own = {"memory.method": "helm_v2", "env_steps": 4000, "policy.goal": "words"}
    facts = replace(GOALS, signals=500, longest_episode=10)
    experiment = chosen(facts, own=own)
    assert (experiment.memory.length, experiment.env_steps, experiment.policy.encoder) == (256, 4000, "patch_cnn")
    shown = {choice.part: (choice.what, choice.reason) for choice in choose(facts, 2, own)}
    assert shown["memory"] == ("as you set it", "memory.method=helm_v2; otherwise: gru over 16 steps")
    assert shown["length"] == ("as you set it", "env_steps=4000; otherwise: 50,000 env steps")
    assert shown["bonus"][0] == "none"


def test_the_other_choices_follow_the_users_methods():
    rare = replace(GRID, longest_episode=60)
    common = replace(rare, signals=500)
    for facts, other, memory, bonus in [(rare, common, "gru", "none"), (common, rare, "trail", "novelty")]:
        asked = chosen(facts, own={"memory.method": memory, "exploration.method": bonus})
        assert asked.algorithm == chosen(other).algorithm
    assert chosen(rare, own={"memory.method": "lstm"}).memory.length == 64
    assert chosen(common, own={"memory.length": 128}).algorithm.rollout_length == 128
    assert chosen(common, own={"memory.length": "1k"}).algorithm.rollout_length == 1000
    own_cell = {"memory.method": "examples.min_gru:MinGRU", "memory.length": 64}
    assert chosen(common, own=own_cell).algorithm.rollout_length == 64
    for bad in ("long", None, [3], 2.5):
        with pytest.raises(UserError, match=r"memory\.length"):
            chosen(common, own={"memory.length": bad})
    assert chosen(common, own={"memory.method": "helm_v2", "memory.length": 128}).algorithm.rollout_length == 32


@pytest.mark.parametrize(("runners", "envs"), [(0, 32), (2, 32), (8, 32), (5, 30), (64, 64)])
def test_the_users_runners_share_the_envs(runners, envs):
    assert chosen(GRID, own={"resources.env_runners": runners}).resources.envs == envs


@pytest.mark.parametrize(
    ("rewards", "terminations", "returns", "signals"),
    [
        ([0, 0, 1, 0], [False, True, True, False], [0, 1], 1),  # an ending that pays nothing loses nothing
        ([1, 1, 1, 1], [True, False, False, True], [1, 3], 2),  # CartPole
        ([-1, -1, -1, -1], [False] * 4, [-4], 0),  # MountainCar
        ([0, -1, 0, -1], [False, True, False, True], [-1, -1], 0),  # a penalty for running out of time
    ],
)
def test_signals(rewards, terminations, returns, signals):
    assert survey.count_signals(rewards, terminations, returns) == signals


@pytest.mark.parametrize(
    ("captions", "expected"),
    [
        ({"a red door", "a Blue door"}, True),
        ({"next to a wall", "at the door"}, False),
        ({"a red and a blue door"}, False),
        ({"a red door", "a blue door", None}, False),
    ],
)
def test_captions_must_tell_the_goals_apart(captions, expected):
    assert survey.captions_name_goals(captions, {"go to the red door", "go to the blue door"}) == expected


class CannotDraw(gym.Env):
    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, bool(action), False, {}


def test_an_env_with_no_time_limit_that_cannot_draw(warnings):
    settings = EnvSettings(id=CannotDraw)
    facts = survey.survey(settings)
    assert chosen(facts).env.max_episode_steps == 1000
    assert for_watching(settings, facts.task) == settings
    assert "cannot draw itself" in warnings[-1]


class Showing(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(100), gym.spaces.Discrete(4)

    def __init__(self, show, length):
        self.show, self.length = show, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.cue = 0, int(self.np_random.integers(50))
        return self.show(self.cue, 0, 0), {}

    def step(self, action):
        self.age += 1
        return self.show(self.cue, self.age, int(action)), 0.0, self.age == self.length, False, {}


@pytest.mark.parametrize(
    ("show", "length", "expected"),
    [
        (lambda cue, age, action: cue + age if age < 10 else action, 20, True),
        (lambda cue, age, action: cue + age if age < 4 else action, 20, False),  # too short
        (lambda cue, age, action: cue + age, 5, False),  # it ends at once
        (lambda cue, age, action: cue, 20, False),  # nothing happens
        (lambda cue, age, action: age, 20, False),  # a title screen
    ],
)
def test_a_briefing(monkeypatch, show, length, expected):
    monkeypatch.setattr(survey, "SURVEY_STEPS", 50)
    monkeypatch.setitem(gym.registry, "Showing-v0", EnvSpec("Showing-v0", lambda: Showing(show, length)))
    assert survey.survey(EnvSettings(id="Showing-v0")).has_briefing == expected


def test_a_survey_of_real_envs(monkeypatch):
    monkeypatch.setattr(survey, "SURVEY_STEPS", 1000)
    pole, baby = (survey.survey(EnvSettings(id=name)) for name in ("CartPole-v1", "BabyAI-GoToLocal-v0"))
    assert 30 < pole.signals < 60  # an episode lasts about 22 steps
    assert (pole.has_time_limit, pole.new_share, pole.success_rate, pole.captions_name_goals) == (True, 1, None, False)
    assert (baby.longest_episode, baby.captions_name_goals) == (64, True)
    assert 0 < baby.signals < 20
    assert not (pole.has_briefing or baby.has_briefing)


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
    short = "--set", "env_steps=12k", "--set", "env.max_episode_steps=3"  # the step on which it ends by itself
    result = cli("try", "tests.toy_envs:Cue-v0", "--set", "env.kwargs.delay=1", *short, "--out", run)
    assert result.code == 0, result.err
    lines = {line.split()[0]: line for line in result.out.splitlines() if line.strip()}
    assert "gru over 8 steps" in lines["memory"]
    assert "plays better than random" in result.out and "were cut" not in result.out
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
