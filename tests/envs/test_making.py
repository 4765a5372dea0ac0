import math
import random
import re
import warnings as python_warnings

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from helm_rllib import load_experiment, make_env
from helm_rllib.config.env import EnvSettings
from helm_rllib.config.loading import experiment_yaml
from helm_rllib.envs import inspection, suites
from helm_rllib.envs.guards import OwnGenerators
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.envs.making import build_env
from helm_rllib.envs.scales import standardised, vector_scale
from helm_rllib.errors import UserError
from tests import odd_envs

ODD = "tests.odd_envs:"
GREY = "gymnasium.wrappers:GrayscaleObservation"


def stack(size):
    return {"id": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": size}}


def test_wrappers_apply_in_order_and_options_reach_every_reset():
    wrappers = [odd_envs.Scaled, {"id": "gymnasium.wrappers:ClipReward", "kwargs": {"max_reward": 5}}]
    section = {"id": odd_envs.Side, "kwargs": {"pays": "option"}, "reset_options": {"prize": 3}}
    for order, reward in ((wrappers, 5), (wrappers[::-1], 6)):
        env = make_env({"env": section | {"wrappers": order}})
        for _ in range(2):
            env.reset()
            assert env.step(0)[1] == reward


def test_arguments_arrive_as_written_at_first_and_after_every_reload(tmp_path):
    (file := tmp_path / "a.yaml").write_text(
        f"env:\n  id: {ODD}keeper\n  kwargs: {{table: {{1: 2, '1': 3}}, far: -.inf, steps: 1e3, rate: 1.0e3, "
        "start: !!python/tuple [1, [2]], text: '.inf', pair: '(1, 2)'}"
    )
    expected = {"table": {1: 2, "1": 3}, "far": -math.inf, "steps": 1000, "rate": 1e3, "start": (1, [2])}
    for _ in range(3):
        assert repr(make_env(file).unwrapped.kwargs) == repr(expected | {"text": ".inf", "pair": "(1, 2)"})
        file.write_text(experiment_yaml(load_experiment(file)))


def test_a_list_is_a_tuple_where_the_default_is_one():
    env = make_env({"env": {"id": "MiniGrid-Empty-5x5-v0", "kwargs": {"agent_start_pos": [2, 3]}}})
    assert list(env.reset(seed=0)[1]["position"]) == [2, 3]


@pytest.mark.parametrize("wrappers", [[GREY, stack(3)], [GREY, stack(4)], [stack(2)]], ids=str)
def test_a_frozen_encoder_gets_the_newest_frame_of_a_stack(wrappers):
    settings = EnvSettings(id=f"{ODD}Spaces", wrappers=wrappers)
    task, env, single = (
        inspect_task(settings),
        build_env(settings),
        build_env(EnvSettings(id=settings.id, wrappers=wrappers[:-1])),
    )
    env.reset(seed=0), single.reset(seed=0)
    for _ in range(2):
        assert np.array_equal(task.frozen_input(task.policy_inputs(env.step(0)[0])), single.step(0)[0]["image"])


def test_minigrid_stacks_its_pixels_and_gives_its_direction_if_asked():
    plain = make_env({"env": {"id": "BabyAI-GoToLocal-v0"}}).reset(seed=1)[0]
    stacked = make_env({"env": {"id": "BabyAI-GoToLocal-v0", "wrappers": [stack(2)]}}).reset(seed=1)[0]
    assert np.array_equal(stacked["image"], np.dstack([plain["image"]] * 2))
    assert stacked["goal"] == plain["goal"]
    task = inspect_task(EnvSettings(id="BabyAI-GoToLocal-v0", inputs=["image", "mission", "direction"]))
    assert (task.reads_goal, task.vectors) == (True, {"direction": 4})


def test_babyai_is_quiet(capsys):
    env = make_env({"env": {"id": "BabyAI-GoToLocal-v0"}})
    assert len({env.reset(seed=seed)[0]["goal"] for seed in range(100)}) > 1
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("seen", ["huge", "tuple"])
def test_numbers_of_any_scale_reach_the_policy_near_one(seen):
    settings = EnvSettings(id=f"{ODD}Spaces", kwargs={"seen": seen})
    task, env = inspect_task(settings), build_env(settings)
    vectors = np.stack([task.policy_inputs(env.reset(seed=seed)[0])["vector"] for seed in range(200)])
    assert abs(vectors.mean(axis=0)).max() < 0.7 and 0.4 < vectors.std(axis=0).min() < vectors.std(axis=0).max() < 1.1


def test_a_number_that_never_moved_is_measured_by_its_bounds_or_its_size():
    scale = vector_scale(np.array([[0.0, 0, 500]] * 3), np.array([0, -3e38, -np.inf]), np.array([10, 3e38, np.inf]))
    assert scale == {"mean": [0, 0, 500], "std": [5, 1, 500]}
    assert standardised(np.array([0.1, 1e6]), 0, 1) == pytest.approx([0.1, 2 * math.log(1e6)], rel=1e-3)


def test_an_image_of_other_numbers_fills_the_range_of_pixels():
    settings = EnvSettings(id=f"{ODD}Spaces", kwargs={"seen": "depth"})
    observation = build_env(settings).reset(seed=0)[0]
    pixels = inspect_task(settings).policy_inputs(observation)["image"]
    assert abs(pixels - 25.5 * observation["image"]).max() <= 0.501


def test_a_box_is_stretched_and_clipped():
    task = inspect_task(EnvSettings(id=f"{ODD}Spaces", kwargs={"acts": "box"}))
    assert task.env_action(np.array([0.5, -7])).tolist() == [200, 0]


def test_what_the_agent_cannot_see_is_named(warnings):
    inspection.warn_once.cache_clear()
    inspect_task(EnvSettings(id="MiniGrid-DoorKey-5x5-v0", wrappers=["minigrid.wrappers:ImgObsWrapper"]))
    task = inspect_task(EnvSettings(id=f"{ODD}Spaces", kwargs={"seen": "nested"}))
    assert "nearly black" in warnings[0] and "remove ImgObsWrapper" in warnings[0]
    assert "does not see speed" in warnings[1] and "env.inputs" in warnings[1]
    assert task.left_out == ["speed"]


@pytest.mark.parametrize(
    ("name", "pays", "message"),
    [
        ("Side", "asserts", r'AssertionError \(at odd_envs.py, line \d+: assert self.pays != "asserts"'),
        ("Side", "exits", r"SystemExit \(at odd_envs.py"),
        ("Side", "nothing", "gave the reward None"),
        ("unit_in_255", None, re.escape("declare Box(0, 1")),
        ("HalfOld", None, "return observation, reward, done, False, info"),
    ],
)
def test_an_envs_fault_is_named(name, pays, message):
    with pytest.raises(UserError, match=message):
        inspect_task(EnvSettings(id=ODD + name, kwargs={"pays": pays} if pays else {}, max_episode_steps=9))


def test_an_env_of_the_old_interface_is_seeded_and_tells_a_time_out_from_an_end():
    env = make_env({"env": {"id": f"{ODD}Old"}})
    assert env.reset(seed=3)[0]["vector"] == np.random.default_rng(3).random(1)
    assert [env.step(action)[2:4] for action in (0, 1)] == [(True, False), (False, True)]


@pytest.mark.parametrize("generator", ["random", "numpy"])
def test_an_env_that_draws_from_a_global_generator_repeats_and_moves_nobody_elses(generator):
    env = OwnGenerators(lambda: odd_envs.Side({"draws_from": generator}), 0)
    before = random.getstate(), np.random.get_state()[1:3]
    first, second = ([env.reset(seed=seed)[0][0, 0, 0] for seed in range(20)] for _ in range(2))
    assert first == second and len(set(first)) == 2
    np.testing.assert_equal((random.getstate(), np.random.get_state()[1:3]), before)


@pytest.mark.parametrize(
    "section",
    [
        {"id": "MiniGrid-MemoryS11-v0"},
        {"id": "BabyAI-GoToLocal-v0", "wrappers": [stack(2)], "max_episode_steps": 5},
        {"id": "MiniWorld-Hallway-v0"},
        {"id": "helm_rllib/PlayroomLift-v0"},
        {"id": "Pendulum-v1"},
        {"id": f"{ODD}Side"},
        {"id": f"{ODD}Spaces", "kwargs": {"seen": "nested", "acts": "multi_discrete"}, "inputs": "all"},
    ],
    ids=lambda section: section["id"],
)
def test_gymnasium_finds_no_fault_in_our_env(section):
    with make_env({"env": section}) as env, python_warnings.catch_warnings(action="ignore"):
        assert check_env(env) is None


@pytest.mark.parametrize(
    ("name", "command"),
    [("ALE/Nothing-v5", "pip install ale-py"), ("crafter:Env", "pip install crafter"), ("MysteryPath-v9", "--no-deps")],
)
def test_a_missing_suite_names_its_install_command(name, command, monkeypatch):
    monkeypatch.setattr(suites.importlib.util, "find_spec", lambda _: None)
    with pytest.raises(UserError, match=command):
        make_env({"env": {"id": name}})


def test_a_users_package_is_not_hidden_by_a_library_that_installs_its_name(tmp_path, monkeypatch):
    for folder in ("library", "project"):
        (package := tmp_path / folder / "common_name").mkdir(parents=True)
        (package / "__init__.py").touch()
    (package / "mine.py").write_text("from tests.odd_envs import Side")
    monkeypatch.syspath_prepend(tmp_path / "library")
    monkeypatch.chdir(tmp_path / "project")
    with make_env({"env": {"id": "common_name.mine:Side"}}) as env:
        assert env.action_space.n == 2


def test_closing_a_pygame_env_leaves_opengl_working():
    with make_env({"env": {"id": "MiniWorld-Hallway-v0"}}) as world:
        first = world.reset(seed=0)[0]["image"]
        with make_env({"env": {"id": "CartPole-v1", "kwargs": {"render_mode": "rgb_array"}}}) as pole:
            pole.reset()
            pole.render()
        assert (world.reset(seed=0)[0]["image"] == first).all()
