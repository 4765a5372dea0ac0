"""The policy as rows of a table: one for each choice of each part of an action, or for each part of a Box."""

import enum
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from helm_rllib.envs.adapter import layers
from helm_rllib.envs.miniworld.scenes import stock_name
from helm_rllib.envs.scenes.world import World
from helm_rllib.envs.task import Task

_SHOWN_WITHOUT_BOUNDS = 3.0


def _reach(task: Task) -> np.ndarray:
    """Of each part's bar, from its middle, in the policy's units."""
    return np.array([_SHOWN_WITHOUT_BOUNDS if None in bounds else 1.0 for bounds in task.action_bounds])


def shares_of(task: Task, logits: Tensor) -> np.ndarray:
    """[..., L] -> each choice's probability, or where in its range each mean of a Box lies."""
    if task.action_kind == "box":
        return np.asarray((logits[..., : task.actions].numpy() / _reach(task)).clip(-1, 1) / 2 + 0.5)
    return torch.cat([part.softmax(dim=-1) for part in logits.split(list(task.spec.actions.choices), -1)], -1).numpy()


def action_rows(env: gym.Env, task: Task, actions: list[np.ndarray]) -> dict[str, Any]:
    """The rows' names, the rows that each step took, each action as text, and for a Box each row's range."""
    own = [task.env_action(action) for action in actions]
    facts = {"actions": [np.asarray(action).tolist() for action in own], "parts": 1, "ranges": None}
    if task.action_kind == "discrete":
        names = action_names(env, task.actions)
        return facts | {"actionNames": names, "taken": [[x] for x in own], "actionTexts": [names[x] for x in own]}
    facts["parts"] = task.actions
    facts["actionTexts"] = [f"[{', '.join(f'{x:.3g}' for x in action.ravel())}]" for action in own]
    if task.action_kind == "box":
        ranges = [(-_SHOWN_WITHOUT_BOUNDS, _SHOWN_WITHOUT_BOUNDS) if None in x else x for x in task.action_bounds]
        names = [f"mean of part {part}" for part in range(task.actions)]
        return facts | {"actionNames": names, "taken": [[] for _ in own], "ranges": ranges}
    names = [f"part {part}: {choice}" for part, count in enumerate(task.action_choices) for choice in range(count)]
    firsts = np.cumsum([0, *task.action_choices[:-1]])
    return facts | {"actionNames": names, "taken": [(firsts + action).tolist() for action in actions]}


def action_names(env: gym.Env, count: int) -> list[str]:
    """Only numbers where a wrapper, or MiniWorld's Sign, gives the actions other meanings."""
    world, names = env.unwrapped, dict[int, str]()
    if isinstance(world, World):
        names = dict(enumerate(world.ACTIONS))
    elif isinstance(actions := getattr(world, "actions", None), type) and issubclass(actions, enum.IntEnum):
        names = {int(action): action.name for action in actions}
    is_changed = any(isinstance(each, gym.ActionWrapper) for each in layers(env)) or stock_name(env) == "Sign"
    if is_changed or world.action_space != gym.spaces.Discrete(count):
        names = {}
    return [f"{number} {names.get(number, '')}".strip().replace("_", " ") for number in range(count)]
