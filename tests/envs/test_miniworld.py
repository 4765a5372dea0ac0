"""These tests are never skipped: `make setup` installs OpenGL, or says how to."""

import copy
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import psutil
import pytest

import helm_rllib
from benchmarks.worlds.agreement import checks
from helm_rllib.agent.video import picture
from helm_rllib.config.env import EnvSettings
from helm_rllib.envs import system_libraries
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.envs.making import build_env
from helm_rllib.envs.miniworld.opengl import import_miniworld
from helm_rllib.envs.system_libraries import install_command
from helm_rllib.errors import RunError

TASKS = ["CollectHealth", "FourRooms", "MazeS3Fast", "PickupObjects", "PutNext", "Sign", "TMaze", "YMaze"]
COMPANY = [
    *((task, {}) for task in TASKS),
    ("MazeS3Fast", {}),
    ("Sign", {"color_index": 1}),
    ("TMaze", {"domain_rand": True}),
]
ACTIONS = [None, 0, 0, 2, 2, 1, None, 2, 0, 0]  # None resets


def ours(task, **kwargs):
    return build_env(EnvSettings(id=f"MiniWorld-{task}-v0", kwargs=kwargs))


def stock(task, **kwargs):
    import_miniworld()
    return gym.make(f"MiniWorld-{task}-v0", window_width=8, window_height=8, disable_env_checker=True, **kwargs)


def frames_of(env, seed):
    for t, action in enumerate(ACTIONS):
        observation = env.reset(seed=seed + t)[0] if action is None else env.step(action)[0]
        yield observation if isinstance(observation, np.ndarray) else observation.get("image", observation.get("obs"))


def interleaved(envs):
    return np.array(list(zip(*(frames_of(env, 100 * i) for i, env in enumerate(envs)), strict=True))).swapaxes(0, 1)


@pytest.fixture(scope="module")
def alone():
    """Each stock env's frames, played while no other env is reset."""
    return np.array([list(frames_of(stock(task, **kwargs), 100 * i)) for i, (task, kwargs) in enumerate(COMPANY)])


def test_interleaved_envs_give_the_frames_of_stock_envs_alone(alone):
    assert np.array_equal(interleaved([ours(task, **kwargs) for task, kwargs in COMPANY]), alone)
    assert alone.std(axis=(2, 3, 4)).min() > 5  # no frame is blank


def test_stock_envs_still_draw_each_others_walls(alone):
    assert not np.array_equal(interleaved([stock(task) for task in TASKS[:2]]), alone[:2])


def test_envs_may_be_made_stepped_and_closed_in_any_threads(alone):
    envs = [ours(task) for task in TASKS[:2]]
    with ThreadPoolExecutor(4) as threads:
        envs += threads.map(ours, TASKS[2:4])
        players = [frames_of(env, 100 * i) for i, env in enumerate(envs)]
        moments = [list((threads.map if t % 3 else map)(next, players)) for t in range(len(ACTIONS))]
        list(threads.map(lambda env: env.close(), envs))
    assert np.array_equal(np.array(moments).swapaxes(0, 1), alone[:4])


def test_a_context_that_another_thread_holds_is_an_error():
    env = ours("TMaze")
    env.reset()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(env.unwrapped.render_obs).result()
        with pytest.raises(RunError, match="another thread holds"):
            env.step(0)


def test_a_copy_and_a_closed_neighbour_change_nothing(alone):
    first = ours("CollectHealth")
    second = ours("FourRooms")
    twin = copy.deepcopy(second)
    second.close()
    assert np.array_equal(interleaved([first, twin]), alone[:2])
    with pytest.raises(RunError, match="closed"):
        second.reset()


def test_making_and_closing_does_not_leak_or_print(capfd):
    ours("TMaze").close()
    before = psutil.Process().memory_info().rss
    for _ in range(6):
        ours("TMaze").close()
    assert psutil.Process().memory_info().rss - before < 60e6  # stock: 36 MB each
    assert capfd.readouterr().out == ""


def test_verdicts_goals_and_the_map():
    def last_info(task, action):
        env, over = ours(task), False
        env.reset(seed=0)
        while not over:
            _, _, terminated, truncated, info = env.step(action)
            over = terminated or truncated
        return info

    assert "is_success" not in last_info("CollectHealth", 0)
    assert last_info("Sign", 0)["is_success"] is False  # a time-out
    assert not inspect_task(EnvSettings(id="MiniWorld-Sign-v0")).reads_goal  # it is fixed by the constructor
    env = ours("TMaze", render_mode="rgb_array")
    observation, _ = env.reset(seed=0)
    assert env.render().shape == (600, 800, 3)
    assert picture(env, observation["image"]).shape == (360, 480 + 360, 3)
    assert np.array_equal(env.reset(seed=0)[0]["image"], observation["image"])


@pytest.mark.usefixtures("local_ray")
def test_a_remote_runner_gives_true_frames(models, trainer_for):
    from tests.helpers import tiny

    experiment = tiny(models, env="MiniWorld-MazeS3Fast-v0", resources__env_runners=1, resources__envs_per_runner=3)

    def sampled(runner):
        from helm_rllib.seeding import Stream, derive_seed

        seeds = [derive_seed(0, Stream.TRAINING_ENV, False, 1, 0, slot) for slot in range(3)]
        return seeds, [
            (each.get_actions(), each.get_observations()["image"]) for each in runner.sample(num_timesteps=9)
        ]

    group = trainer_for(experiment).algorithm.env_runner_group
    [(seeds, episodes)] = group.foreach_env_runner(sampled, local_env_runner=False)
    env = stock("MazeS3Fast")
    for seed, (actions, images) in zip(seeds, episodes, strict=True):
        assert np.array_equal(images, [env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)])


@pytest.mark.parametrize("library", ["EGL", "freetype"])
def test_a_missing_library_gives_one_message_with_the_command(library):
    script = f"""
import pyglet.lib
load = pyglet.lib.load_library
pyglet.lib.load_library = lambda *names, **more: load(*(["absent"] if {library!r} in names else names), **more)
from helm_rllib.cli.app import main
main(["train", "quickstart", "--set", "env.id=MiniWorld-TMaze-v0"])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ)
    assert result.returncode == 2
    assert result.stderr.startswith("error: MiniWorld cannot start OpenGL")
    assert result.stderr.count("\n") == 1
    assert install_command() in result.stderr


@pytest.mark.parametrize(("can_install", "required"), [(True, True), (False, False), (False, True)])
def test_setup_installs_the_libraries_or_prints_the_command(monkeypatch, capsys, can_install, required):
    ran = []

    def run(command, **_):
        ran.append(command)
        return subprocess.CompletedProcess(command, 0 if can_install else 1)

    monkeypatch.setattr(system_libraries.subprocess, "run", run)
    monkeypatch.setattr(system_libraries.shutil, "which", lambda tool: tool in ("apt-get", "sudo"))
    monkeypatch.setattr(system_libraries.os, "geteuid", lambda: 1000)
    monkeypatch.setattr(system_libraries, "missing", lambda: [] if ran and can_install else ["libGLU.so.1"])
    assert system_libraries.main(required) == int(required and not can_install)
    assert all(command[:2] == ["sudo", "-n"] for command in ran)  # it never waits for a password
    assert ("sudo apt-get install -y libegl1" in capsys.readouterr().out) != can_install


def test_torchs_optimisers_load_after_miniworld():
    """They import Triton, which crashes the process if Mesa's LLVM came first."""
    script = """
import contextlib, helm_rllib
helm_rllib.make_env("four-rooms")
with contextlib.suppress(ImportError):
    import triton
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_make_env_gives_a_dict_with_the_image():
    env = helm_rllib.make_env(helm_rllib.load_experiment("quickstart", {"env.id": "MiniWorld-FourRooms-v0"}))
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
    assert observation["image"].shape == (60, 80, 3)


@pytest.mark.parametrize("task", ["PickupObjects", "Sign"])
def test_captions_agree_with_the_pixels(task):
    agreed, _ = zip(*checks(f"MiniWorld-{task}-v0", [0, 1]), strict=True)
    assert len(agreed) >= 2 and all(agreed)


def test_a_caption_names_what_is_carried_and_not_what_is_hidden():
    env = ours("PutNext")
    env.reset(seed=0)
    world = env.unwrapped
    near, far, *_ = boxes = sorted(
        (each for each in world.entities if each is not world.agent), key=lambda b: -b.height
    )
    world.entities, world.agent.pos, world.agent.dir = [near, far, world.agent], np.array([2.0, 0, 6]), 0.0
    near.pos, near.size, far.pos = np.array([5.0, 0, 6]), np.array([1, 3, 3]), np.array([8.0, 0, 6])
    assert env.step(7)[4]["caption"] == f"You can see a {near.color} box."
    near.pos, world.agent.carrying = np.array([1.0, 0, 1]), boxes[2]
    assert env.step(7)[4]["caption"] == f"You are holding a {boxes[2].color} box. You can see a {far.color} box."


@pytest.mark.parametrize("task", ["Hallway", "PickupObjects"])
def test_an_action_repeat_draws_its_last_frame_alone_and_gives_what_stock_does(task):
    env, plain = build_env(EnvSettings(id=f"MiniWorld-{task}-v0", action_repeat=4)), ours(task)
    frames, drawn, ends = env.get_wrapper_attr("frames"), [], 0
    draw = frames._draw
    frames._draw = lambda: drawn.append(1) or draw()
    actions = np.random.default_rng(0).choice([0, 2, 2, 2, 1] + [4] * (task != "Hallway"), 70)
    for each in (env, plain):
        each.reset(seed=0)
    for action in actions:
        observation, _, terminated, truncated, info = env.step(action)
        for _ in range(4):
            if any((expected := plain.step(action))[2:4]):
                break
        assert np.array_equal(observation["image"], expected[0]["image"])
        assert (info["caption"], terminated, truncated) == (expected[4]["caption"], *expected[2:4])
        if terminated or truncated:
            ends += 1
            for each in (env, plain):
                each.reset(seed=ends)
    assert ends or task != "Hallway"
    assert len(drawn) < 1.2 * len(actions)
