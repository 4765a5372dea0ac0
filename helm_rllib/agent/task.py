"""An experiment's env, and the facts about it that shape the policy."""

from dataclasses import dataclass
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from helm_rllib.config.loading import ExperimentLike, load_experiment
from helm_rllib.config.schema import Env
from helm_rllib.envs.adapter import adapt
from helm_rllib.envs.goals import goal_codes
from helm_rllib.envs.lookup import find_spec, module_path
from helm_rllib.envs.minigrid_pixels import declares_one_mission
from helm_rllib.envs.miniworld_scenes import stock_name
from helm_rllib.errors import UserError


def make_env(experiment: ExperimentLike) -> gym.Env:
    """The experiment's gymnasium env. Observations are a Dict of `image`, uint8 [H, W, 3], and any `goal` text."""
    return build_env(load_experiment(experiment).env)


def build_env(settings: Env, folder: str | None = None, spec: EnvSpec | None = None) -> gym.Env:
    spec = spec or find_spec(settings.id, folder)
    return adapt(spec, settings.kwargs, settings.action_repeat, settings.max_episode_steps)


@dataclass(frozen=True)
class Task:
    height: int
    width: int
    actions: int
    reads_goal: bool
    fixed_goal: str | None = None  # a goal that never changes tells the policy nothing, so it is not an input
    module_folder: str | None = None  # where the user's own env module was found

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


def inspect_task(settings: Env, folder: str | None = None) -> Task:
    """Make the env and play a step, so that a wrong id, space or observation shows before any training."""
    with build_env(settings, folder) as env:
        space = cast(gym.spaces.Dict, env.observation_space)
        may_be_fixed = declares_one_mission(env) or stock_name(env) == "Sign"
        try:
            goals = {env.reset(seed=seed)[0].get("goal") for seed in range(8 if may_be_fixed else 1)}
            env.step(0)
        except UserError:
            raise
        except Exception as error:  # the user's env may raise anything
            raise UserError(
                f"{settings.id} fails on its first reset or step: {type(error).__name__}: {error}"
            ) from error
        fixed_goal = goals.pop() if may_be_fixed and len(goals) == 1 else None
        height, width, _ = cast(gym.spaces.Box, space["image"]).shape
        actions = int(cast(gym.spaces.Discrete, env.action_space).n)
    path = module_path(settings.id)
    reads_goal = "goal" in space.spaces and fixed_goal is None
    return Task(height, width, actions, reads_goal, fixed_goal, str(path.parent) if path else None)
