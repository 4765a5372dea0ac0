"""Each outside suite's packaged experiment gives the frames, returns and metrics of a plain loop over its env."""

import collections
import contextlib
import os

import gymnasium as gym
import numpy as np
import pytest

import helm_rllib
from helm_rllib.agent.acting import TrainedRun
from helm_rllib.agent.evaluation import evaluate
from helm_rllib.envs.adapter import Adapter
from tests.helpers import record_of, rows_of

long = pytest.mark.long


def atari():
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(gym.make("ALE/Pong-v5", frameskip=1)), 4)


def doom():
    import vizdoom

    return gym.make("VizdoomMyWayHome-v1", frame_skip=4, screen_resolution=vizdoom.ScreenResolution.RES_160X120)


def baby():
    from minigrid.wrappers import RGBImgPartialObsWrapper

    return RGBImgPartialObsWrapper(gym.make("BabyAI-GoToLocal-v0"))


def crafters_own_steps(monkeypatch):
    """By seed. Crafter's creatures move in the order of their addresses in memory, so no episode can be replayed."""
    import crafter

    steps, step = collections.defaultdict(list), crafter.Env.step

    def noting(env, action):
        steps[env._seed].append(step(env, action))
        return steps[env._seed][-1]

    monkeypatch.setattr(crafter.Env, "step", noting)
    return steps


def plain_episode(make, seed, actions):
    """The last observation, the return and the last info. The env must end with the last action."""
    if isinstance(make, dict):
        steps = [(x, reward, done, False, info) for x, reward, done, info in make[seed]]
    else:
        with contextlib.closing(gym.make(make) if isinstance(make, str) else make()) as env:
            env.reset(seed=seed)
            steps = [env.step(action) for action in actions]
    assert [step[2] or step[3] for step in steps] == [False] * (len(steps) - 1) + [True]
    return steps[-1][0], sum(step[1] for step in steps), steps[-1][4]


@pytest.mark.parametrize(
    ("name", "package", "make", "image_of"),
    [
        ("memory-gym-mystery-path-grid", "memory_gym", "MysteryPath-Grid-v0", np.asarray),
        ("memory-gym-mortar-mayhem", "memory_gym", "MortarMayhem-v0", np.asarray),
        ("memory-gym-mortar-mayhem-b", "memory_gym", "MortarMayhemB-Grid-v0", lambda x: x["visual_observation"]),
        ("popgym-repeat-first", "popgym", "popgym-RepeatFirstEasy-v0", None),
        ("babyai-go-to-local", "minigrid", baby, lambda x: x["image"]),
        pytest.param("crafter", "crafter", "crafter", np.asarray, marks=long),
        pytest.param("atari-pong", "ale_py", atari, lambda x: x.transpose(1, 2, 0), marks=long),
        pytest.param("vizdoom-my-way-home", "vizdoom", doom, lambda x: x["screen"], marks=long),
    ],
    ids=lambda value: value if isinstance(value, str) and value.islower() and "_" not in value else "",
)
def test_our_numbers_are_a_plain_loops(name, package, make, image_of, models, local_ray, tmp_path, monkeypatch):
    if not os.environ.get("CI"):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)  # ViZDoom leaves files
    small = {"env_steps": 512, "resources.envs_per_runner": 2, "algorithm.minibatches": 2}
    if hasattr(helm_rllib.load_experiment(name).memory, "image_encoder"):
        small |= {"memory.image_encoder": models.encoder, "memory.calibration_steps": 256, "memory.components": 8}
    experiment = helm_rllib.load_experiment(name, small)
    run = TrainedRun(helm_rllib.train(experiment, tmp_path / "run"))
    assert rows_of(tmp_path / "run")[-1]["learner_updates"] > 0
    assert package.replace("_", "-") in {key.replace("_", "-") for key in record_of(tmp_path / "run")["packages"]}

    make = crafters_own_steps(monkeypatch) if make == "crafter" else make
    episodes, now, reset, step = {}, {}, Adapter.reset, Adapter.step

    def noting_reset(env, *, seed=None, options=None):
        now[env] = episodes[seed] = []
        return reset(env, seed=seed, options=options)

    def noting_step(env, action):
        now[env].append((action, (result := step(env, action))[0]))
        return result

    monkeypatch.setattr(Adapter, "reset", noting_reset)
    monkeypatch.setattr(Adapter, "step", noting_step)
    for line in evaluate(run, episodes=3, seed=0).episodes:  # three envs at once
        actions, observations = zip(*episodes[line["env_seed"]], strict=True)
        last, task_return, info = plain_episode(make, line["env_seed"], actions)
        assert (line["task_return"], line["episode_length"]) == (pytest.approx(task_return), len(actions))
        assert image_of is None or np.array_equal(observations[-1]["image"], image_of(last))
        assert "success" not in info or line["success"] == info["success"]
        for key in experiment.env.metrics:
            own = (
                {f"{key}.{part}": x for part, x in info[key].items()}
                if isinstance(info[key], dict)
                else {key: info[key]}
            )
            assert {each: line[each] for each in own} == own
