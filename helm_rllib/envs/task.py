"""An experiment's env, and the facts about it that shape the policy."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from helm_rllib.config.loading import ExperimentLike, load_experiment
from helm_rllib.config.modules import module_folder
from helm_rllib.config.schema import EnvSettings
from helm_rllib.envs.adapter import adapt
from helm_rllib.envs.city.task import City
from helm_rllib.envs.goals import MAX_WORDS, goal_codes
from helm_rllib.envs.lookup import find_spec
from helm_rllib.envs.minigrid.pixels import declares_one_mission
from helm_rllib.envs.miniworld.scenes import stock_name
from helm_rllib.envs.noisy_tv import NoisyTV
from helm_rllib.errors import UserError
from helm_rllib.specs import ActionSpec, Entry, TaskSpec


def make_env(experiment: ExperimentLike) -> gym.Env:
    """The experiment's gymnasium env. Observations are a Dict of `image`, uint8 [H, W, 3], and any `goal` text."""
    return build_env(load_experiment(experiment).env)


def build_env(settings: EnvSettings, folder: str | None = None, spec: EnvSpec | None = None) -> gym.Env:
    spec = spec or find_spec(settings.id, folder)
    env = adapt(spec, settings.kwargs, settings.action_repeat, settings.max_episode_steps)
    if (action := settings.noisy_tv_action) is None:
        return env
    if action not in env.action_space:
        raise UserError(f"env.noisy_tv_action is {action}, but the actions of {settings.id} are {env.action_space}")
    return NoisyTV(env, action)


def caption_in(info: Mapping[str, Any]) -> str:
    if not isinstance(caption := info.get("caption"), str):
        raise UserError(f'the bonus needs text as info["caption"] at each reset and step, but the env gave {caption!r}')
    return str(caption)


def position_in(info: Mapping[str, Any]) -> np.ndarray:
    with contextlib.suppress(TypeError, ValueError):
        position = np.array(info.get("position"), np.float64).reshape(-1)
        if position.size and np.isfinite(position).all():
            return position
    raise UserError(
        f'the bonus needs numbers as info["position"] at each reset and step, but the env gave {info.get("position")!r}'
    )


_INFO_READERS: dict[str, Callable[[Mapping[str, Any]], Any]] = {"caption": caption_in, "position": position_in}


def read_info(info: Mapping[str, Any], entry: str | None) -> dict[str, Any]:
    """`info` with that entry alone, checked and copied, since an env may write the next one into the same array."""
    if entry is None:
        return {}
    if entry in _INFO_READERS:
        return {entry: _INFO_READERS[entry](info)}
    if entry not in info:
        raise UserError(f'the bonus needs info["{entry}"] at each reset and step, but the env left it out')
    return {entry: copy.deepcopy(info[entry])}


@dataclass(frozen=True)
class Task:
    height: int
    width: int
    actions: int
    reads_goal: bool
    fixed_goal: str | None = None  # a goal that never changes tells the policy nothing, so it is not an input
    module_folder: str | None = None  # where the user's own env module was found

    @property
    def spec(self) -> TaskSpec:
        entries = {"image": Entry("image", (self.height, self.width, 3))}
        entries |= {"goal": Entry("words", (MAX_WORDS,))} if self.reads_goal else {}
        return TaskSpec(entries, ActionSpec("discrete", (), (self.actions,)))

    def policy_inputs(self, observation: Any) -> dict[str, np.ndarray]:
        """The image, and the goal's codes if the policy reads it, from an observation or a bare image."""
        parts = observation if isinstance(observation, dict) else {"image": observation}
        image, goal = np.asarray(parts.get("image")), parts.get("goal")
        if image.shape != (self.height, self.width, 3) or image.dtype != np.uint8:
            raise UserError(
                f"the image is {image.dtype} {list(image.shape)}, but this agent takes uint8 "
                f"[{self.height}, {self.width}, 3]; use the env that helm_rllib.make_env gives"
            )
        if self.reads_goal:
            if goal is None:
                raise UserError("this task has a goal; pass the whole observation, not the image alone")
            return {"image": image, "goal": goal_codes(goal)}
        if self.fixed_goal is not None and goal not in (None, self.fixed_goal):
            raise UserError(
                f"the env declares one mission, {self.fixed_goal!r}, but gave {goal!r}; "
                "list the parts that vary as placeholders of its MissionSpace"
            )
        return {"image": image}


def _require_in(infos: list[dict[str, Any]], entry: str, env_id: str) -> None:
    for info in infos:
        if entry not in info:
            raise UserError(
                f'this exploration.method reads {entry}, and {env_id} gives no info["{entry}"] at each reset and '
                "step; add it to the env, or choose a method that reads frames"
            )
        read_info(info, entry)


def inspect_task(settings: EnvSettings, folder: str | None = None, reads: str | None = None) -> Task:
    """Play a step, so that a wrong id, space, observation or entry `reads` of `info` shows before any training."""
    with build_env(settings, folder) as env:
        space = cast(gym.spaces.Dict, env.observation_space)
        may_be_fixed = declares_one_mission(env) or stock_name(env) == "Sign" or isinstance(env.unwrapped, City)
        try:
            resets = [env.reset(seed=seed) for seed in range(8 if may_be_fixed else 1)]
            goals, infos = {observation.get("goal") for observation, _ in resets}, [resets[0][1], env.step(0)[4]]
        except UserError:
            raise
        except Exception as error:  # the user's env may raise anything
            raise UserError(
                f"{settings.id} fails on its first reset or step: {type(error).__name__}: {error}"
            ) from error
        if reads:
            _require_in(infos, reads, settings.id)
        fixed_goal = goals.pop() if may_be_fixed and len(goals) == 1 else None
        height, width, _ = cast(gym.spaces.Box, space["image"]).shape
        actions = int(cast(gym.spaces.Discrete, env.action_space).n)
    reads_goal = "goal" in space.spaces and fixed_goal is None
    return Task(height, width, actions, reads_goal, fixed_goal, module_folder(settings.id))
