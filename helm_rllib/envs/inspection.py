"""Playing an env before any training, to learn its `Task` and to show its faults early."""

import functools
import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from minigrid.minigrid_env import MiniGridEnv

from helm_rllib.config.env import EnvSettings
from helm_rllib.config.modules import module_folder
from helm_rllib.envs.city.task import City
from helm_rllib.envs.endings import OUTCOME, entry_of
from helm_rllib.envs.guards import OwnGenerators
from helm_rllib.envs.infos import read_info
from helm_rllib.envs.making import build_env
from helm_rllib.envs.minigrid.pixels import declares_one_mission
from helm_rllib.envs.miniworld.scenes import stock_name
from helm_rllib.envs.observations import Observations
from helm_rllib.envs.scales import image_scale, vector_scale
from helm_rllib.envs.task import Task
from helm_rllib.errors import RunError, UserError, suggestion

RANDOM_STEPS = 2048
_REPEATS = RANDOM_STEPS // 100
_DARK = 16  # of 255
_DARK_STEPS = 64

_Moment = tuple[dict[str, Any], dict[str, Any]]  # an observation and its info


def inspect_task(settings: EnvSettings, reads: str | None = None) -> Task:
    """`reads` is the entry of `info` that the bonus needs. The result does not depend on a run's seed."""
    with OwnGenerators(lambda: build_env(settings), seed=0) as env:
        try:
            task = task_of(env, settings)
            first = list(itertools.islice(_random_play(env, task), 2))
            if reads:
                _require_in([info for _, info in first], reads, settings.id)
            _warn_of_what_is_unseen(env, task, settings)
            _require_named_entries(env, task, settings)
            return replace(task, scales=_scales(env, task), newest_frame=_newest_frame(task, first[0][0]))
        except RunError as error:
            raise UserError(str(error)) from error


def gives_captions(settings: EnvSettings, task: Task) -> bool:
    with OwnGenerators(lambda: build_env(settings), seed=0) as env:
        return all(isinstance(info.get("caption"), str) for _, info in itertools.islice(_random_play(env, task), 2))


def frames_repeat(settings: EnvSettings, task: Task) -> Literal["in episodes", "across episodes", "never"]:
    """Where a random policy sees a frame again, at one step in a hundred or more."""
    newest_episode: dict[int, int] = {}  # by frame
    episode = within = anywhere = 0
    with OwnGenerators(lambda: build_env(settings), seed=0) as env:
        for observation, info in _random_play(env, task):
            frame = hash(task.policy_inputs(observation)["image"].tobytes())
            anywhere += frame in newest_episode
            within += newest_episode.get(frame) == episode
            if within >= _REPEATS:
                return "in episodes"
            newest_episode[frame] = episode
            episode += OUTCOME in info
    return "across episodes" if anywhere >= _REPEATS else "never"


def task_of(env: gym.Env, settings: EnvSettings) -> Task:
    """All but what takes random play."""
    observations: Observations = env.get_wrapper_attr("observations")
    shapes = {name: list(reader.space.shape) for name, reader in observations.images.items()}
    height, width, channels = shapes.pop("image", (0, 0, 3))
    fixed_goal = _fixed_goal(env)
    world = getattr(env.unwrapped, "old", env.unwrapped)
    return Task(
        height,
        width,
        reads_goal="goal" in observations.space.spaces and fixed_goal is None,
        fixed_goal=fixed_goal,
        module_folder=module_folder(settings.id),
        channels=channels,
        newest_frame=observations.images["image"].newest if height else [0, 1, 2],
        other_images=shapes,
        vectors={name: int(spaces.flatdim(space)) for name, space in observations.vectors.items()},
        left_out=observations.left_out,
        wrapper_folders={wrapper.id: module_folder(wrapper.id) for wrapper in settings.wrappers},
        package=type(world).__module__.partition(".")[0],
        **_action_facts(env.action_space),
    )


def for_the_same_agent(trained: Task, now: Task, settings: EnvSettings) -> Task:
    """The task that an agent was trained on, with what may differ in another env that it can play."""
    facts = {
        "images": lambda task: dict(task.images.values()),
        "vectors": lambda task: task.vectors,
        "actions": lambda task: (task.action_kind, task.action_choices or task.actions, task.action_bounds or ""),
    }
    for name, fact in facts.items():
        if fact(trained) != fact(now):
            raise UserError(
                f"the env has changed since the run began: the agent's {name} are {fact(trained)!s:.200}, and those "
                f"of {settings.id} are {fact(now)!s:.200}; restore it, or choose an env with the same spaces"
            )
    if trained.reads_goal != now.reads_goal and not (trained.reads_goal and now.fixed_goal):
        cause = "reads a goal, and {} gives none" if trained.reads_goal else "reads no goal, and that of {} varies"
        raise UserError(f"the env has changed since the run began: the agent {cause.format(settings.id)}; restore it")
    where = {name: getattr(now, name) for name in ("module_folder", "wrapper_folders", "package", "left_out")}
    return replace(trained, fixed_goal=now.fixed_goal, **where)


def _action_facts(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete):
        return {"actions": int(space.n)}
    facts = {"actions": math.prod(space.shape), "action_shape": list(space.shape)}
    if isinstance(space, spaces.MultiDiscrete):
        return facts | {"action_kind": "multi_discrete", "action_choices": space.nvec.ravel().tolist()}
    if isinstance(space, spaces.MultiBinary):
        return facts | {"action_kind": "multi_binary", "action_choices": [2] * math.prod(space.shape)}
    pairs = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    bounds = [[float(x) if abs(x) < 1e30 else None for x in pair] for pair in pairs]  # float32's largest means none
    return facts | {"action_kind": "box", "action_bounds": bounds}


def _fixed_goal(env: gym.Env) -> str | None:
    if not (declares_one_mission(env) or stock_name(env) == "Sign" or isinstance(env.unwrapped, City)):
        return None
    goals = {env.reset(seed=seed)[0].get("goal") for seed in range(8)}
    return goals.pop() if len(goals) == 1 else None


def _random_play(env: gym.Env, task: Task, steps: int = RANDOM_STEPS) -> Iterator[_Moment]:
    generator = np.random.default_rng(0)
    yield env.reset(seed=0)
    for _ in range(steps):
        observation, _, terminated, truncated, info = env.step(task.env_action(task.random_action(generator)))
        yield observation, info
        if terminated or truncated:
            yield env.reset()


def _require_in(infos: list[dict[str, Any]], entry: str, env_id: str) -> None:
    for info in infos:
        if entry not in info:
            raise UserError(
                f'this exploration.method reads {entry}, and {env_id} gives no info["{entry}"] at each reset and '
                "step; add it to the env, or choose a method that reads frames"
            )
        read_info(info, entry)


def _require_named_entries(env: gym.Env, task: Task, settings: EnvSettings) -> None:
    """A misspelt key would leave its mean empty for the whole run."""
    missing = dict.fromkeys(settings.metrics, "env.metrics")
    missing |= {settings.success_key: "env.success_key"} if settings.success_key else {}
    last_keys: set[str] = set()
    moments = _random_play(env, task)
    while missing and (moment := next(moments, None)):
        info = moment[1]
        missing = {key: where for key, where in missing.items() if key not in info and entry_of(info, key) is None}
        last_keys |= set(map(str, info)) if OUTCOME in info else set()
    if missing and last_keys:
        key, where = next(iter(missing.items()))
        others = sorted(last_keys - {OUTCOME})
        raise UserError(
            f'{where} names {key}, but {settings.id} gave no info["{key}"] in {RANDOM_STEPS:,} random steps; give it '
            f"at the end of every episode{f', or else {suggestion(key, others)}' if others else ''}"
        )


def _scales(env: gym.Env, task: Task) -> dict[str, dict[str, list[float]]]:
    observations: Observations = env.get_wrapper_attr("observations")
    boxes: Any = observations.space
    vectors: dict[str, list[Any]] = {name: [] for name, x in observations.vectors.items() if isinstance(x, spaces.Box)}
    extremes: dict[str, list[Any]] = {name: [] for name in observations.images if boxes[name].dtype != np.uint8}
    for observation, _ in _random_play(env, task) if vectors or extremes else ():
        for name, samples in vectors.items():
            samples.append(observation[name])
        for name, samples in extremes.items():
            samples += [observation[name].min(axis=(0, 1)), observation[name].max(axis=(0, 1))]
    scales = {name: vector_scale(np.stack(x), boxes[name].low, boxes[name].high) for name, x in vectors.items()}
    for name, samples in extremes.items():
        seen = np.array(samples, np.float64)
        low, high = boxes[name].low.min(axis=(0, 1)).astype(float), boxes[name].high.max(axis=(0, 1)).astype(float)
        scales[name] = image_scale(seen.min(axis=0), seen.max(axis=0), low, high)
    return scales


def _newest_frame(task: Task, first: dict[str, Any]) -> list[int]:
    """Four last channels are RGB and one more, unless an episode begins with them as a padded stack of grey frames."""
    if task.channels == 4 and task.newest_frame == [0, 1, 2]:
        older, newest = first["image"][..., :3], first["image"][..., 3:]
        if np.ptp(newest) > 0 and ((older == newest).all() or not older.any()):
            return [3, 3, 3]
    return task.newest_frame


def _warn_of_what_is_unseen(env: gym.Env, task: Task, settings: EnvSettings) -> None:
    if task.left_out and settings.inputs in (None, "all"):
        advice = "; name those that it may see in env.inputs, or set that to all" if settings.inputs is None else ""
        warn_once(f"{settings.id}: the agent does not see {', '.join(task.left_out)}{advice}")
    if not task.has_image or env.observation_space["image"].dtype != np.uint8:  # type: ignore[index]
        return
    brightest = 0
    for observation, _ in _random_play(env, task, _DARK_STEPS):
        if (brightest := max(brightest, int(observation["image"].max()))) > _DARK:
            return
    fix = "if they are codes and not pixels, declare their true bounds, as Box(0, 10, shape, np.float32)"
    if isinstance(env.unwrapped, MiniGridEnv):
        fix = "these are MiniGrid's object codes; remove ImgObsWrapper or FullyObsWrapper, and the agent gets pixels"
    if brightest:
        warn_once(f"{settings.id}: the image is nearly black, with values up to {brightest} of 255; {fix}")


@functools.cache
def warn_once(message: str) -> None:
    logging.getLogger("helm_rllib").warning(message)
