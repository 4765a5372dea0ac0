"""One interface for every task: a Dict of `image` and `goal`, and actions counted from 0."""

import math
from collections.abc import Mapping
from typing import Any, SupportsFloat, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from helm_rllib.envs.minigrid.pixels import MiniGridPixels, has_symbolic_view
from helm_rllib.envs.miniworld.opengl import import_miniworld
from helm_rllib.envs.miniworld.scenes import OwnScene, constructing, is_miniworld, is_stock_miniworld, lean_kwargs
from helm_rllib.envs.spaces import count_actions, image_reader, observation_keys
from helm_rllib.errors import UserError


class AnyText(gym.spaces.Text):
    """Text of any length and alphabet."""

    def __init__(self) -> None:
        super().__init__(max_length=1024, min_length=0)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class Adapter(gym.Wrapper):
    def __init__(self, env: gym.Env, env_id: str, action_repeat: int) -> None:
        super().__init__(env)
        self._env_id, self._action_repeat = env_id, action_repeat
        self._image_key, self._goal_key = observation_keys(env_id, env.observation_space)
        self.action_space = gym.spaces.Discrete(count_actions(env_id, env.action_space))
        self._first_action = int(cast(gym.spaces.Discrete, env.action_space).start)
        image_space: Any = self._image_of(env.observation_space)
        self._read_image = cast(Any, image_reader(image_space))
        image = gym.spaces.Box(0, 255, self._read_image(image_space.low).shape, np.uint8)
        goal: dict[str, gym.Space] = {} if self._goal_key is None else {"goal": AnyText()}
        self.observation_space = gym.spaces.Dict({"image": image, **goal})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        total = 0.0
        for left in reversed(range(self._action_repeat)):
            if isinstance(self.env, OwnScene):
                self.env.skip_frames(left > 0)
            observation, reward, terminated, truncated, info = self.env.step(self._first_action + int(action))
            total += float(reward)
            if terminated or truncated:
                break
        if not math.isfinite(total):
            raise UserError(f"{self._env_id} gave the reward {total}; rewards must be finite")
        if terminated and "is_success" not in info:
            info = {**info, "is_success": float(reward) > 0}
        return self._observe(observation), total, bool(terminated), bool(truncated), info

    def leave_out_captions(self) -> None:
        """Where they take time."""
        if isinstance(self.env, OwnScene):
            self.env.leave_out_captions()

    def _image_of(self, whole: Any) -> Any:
        return whole if self._image_key is None else whole[self._image_key]

    def _observe(self, observation: Any) -> dict[str, Any]:
        goal = {} if self._goal_key is None else {"goal": str(observation[self._goal_key])}
        return {"image": self._read_image(self._image_of(observation)), **goal}


def adapt(spec: EnvSpec, kwargs: Mapping[str, Any], action_repeat: int, max_episode_steps: int | None) -> gym.Env:
    if is_stock_miniworld(spec):  # the registration may come from another process
        import_miniworld()
    try:
        with constructing():
            env = gym.make(spec, disable_env_checker=True, **lean_kwargs(spec, dict(kwargs)))
    except Exception as error:  # the user's constructor may raise anything
        cause = f"{type(error).__name__}: {str(error).partition(' was raised from the environment creator')[0]}"
        raise UserError(f"cannot make {spec.id} with env.kwargs {dict(kwargs)}: {cause}") from error
    env = OwnScene(env) if is_miniworld(env) else env
    env = Adapter(MiniGridPixels(env) if has_symbolic_view(env) else env, spec.id, action_repeat)
    return env if max_episode_steps is None else gym.wrappers.TimeLimit(env, max_episode_steps)
