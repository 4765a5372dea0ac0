"""Reading an episode's outcome from its rewards and its last `info`."""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from helm_rllib.config.env import EnvSettings
from helm_rllib.config.metric_names import COUNTS, logged_name
from helm_rllib.envs.adapter import Adapter
from helm_rllib.envs.miniworld.scenes import stock_name
from helm_rllib.envs.outcomes import Evidence, Outcome
from helm_rllib.errors import UserError

OUTCOME = "helm_rllib_outcome"  # in an episode's last info
MAX_METRICS = 256
_VERDICT_KEYS = ("is_success", "success")


def entry_of(info: Mapping[str, Any], key: str) -> Any:
    """None if there is none. Dots lead into dicts."""
    if key in info or "." not in key:
        return info.get(key)
    first, _, rest = key.partition(".")
    return entry_of(inner, rest) if isinstance(inner := info.get(first), Mapping) else None


def _as_number(value: Any) -> float | None:
    value = value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
    return float(value) if isinstance(value, Real) else None


def _numbers_in(key: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from _numbers_in(f"{key}.{name}", part)
    elif value is not None:
        if (number := _as_number(value)) is None:
            raise UserError(f"env.metrics takes numbers, or dicts of numbers, but the env gave {value!r:.60} as {key}")
        yield logged_name(key), number


class Judged(gym.Wrapper):
    """It adds the episode's `Outcome` to its last info, and `is_success` where the env has none and it is known."""

    def __init__(self, env: gym.Env, adapter: Adapter, settings: EnvSettings) -> None:
        super().__init__(env)
        self._adapter = adapter
        self._settings = settings
        # These end on a positive reward only at their goal. CollectHealth pays for survival.
        self._has_a_goal = isinstance(env.unwrapped, MiniGridEnv) or stock_name(env) not in (None, "CollectHealth")
        self._may_pay_early = stock_name(env) == "PickupObjects"  # in another, that shows a reward of the user's
        self._begin()

    def _begin(self) -> None:
        self._return = 0.0
        self._length = 0
        self._has_paid_early = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._begin()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._return += float(reward)
        self._length += 1
        is_over = terminated or truncated
        rewards = self._adapter.own_rewards
        self._has_paid_early |= max(rewards[:-1] if is_over else rewards, default=0) > 0
        if not is_over:
            return observation, reward, terminated, truncated, info
        success, evidence = self._judge(info, rewards[-1] > 0, terminated)
        outcome = Outcome(self._return, self._length, success, evidence, terminated, self._metrics(info))
        is_known = evidence in ("verdict", "goal", "paid last") or (terminated and self._is_guess_plausible(evidence))
        verdict = {"is_success": success} if is_known else {}
        return observation, reward, terminated, truncated, {**verdict, **info, OUTCOME: outcome}

    def _is_guess_plausible(self, evidence: Evidence) -> bool:
        return bool(self._settings.has_success) or (evidence == "none" and self._adapter.own_rewards[-1] == 0)

    def _judge(self, info: Mapping[str, Any], last_pays: bool, terminated: bool) -> tuple[bool, Evidence]:
        settings = self._settings
        if settings.has_success is False:
            return False, "ruled out"
        for key in [settings.success_key] if settings.success_key else _VERDICT_KEYS:
            if (verdict := entry_of(info, key)) is not None:
                if _as_number(verdict) not in (0, 1):
                    raise UserError(
                        f'{settings.id} gave {verdict!r:.60} as info["{key}"], but a verdict must be true or false; '
                        "mend the env, name another entry as env.success_key, or set env.has_success to false"
                    )
                return bool(verdict), "verdict"
        if settings.success_key or "is_success" in info:  # None says that there is no verdict to give
            return False, "none"
        if self._has_a_goal and (self._may_pay_early or not self._has_paid_early):
            return terminated and last_pays, "goal"
        if self._has_paid_early:
            return terminated and last_pays, "paid early"
        return last_pays, "paid last" if last_pays else "none"

    def _metrics(self, info: Mapping[str, Any]) -> dict[str, float]:
        numbers = {name: number for name in COUNTS if (number := _as_number(info.get(name))) is not None}
        for key in self._settings.metrics:
            numbers |= _numbers_in(key, entry_of(info, key))
        if len(numbers) > MAX_METRICS:
            raise UserError(f"env.metrics gives {len(numbers)} numbers, and the limit is {MAX_METRICS}; name fewer")
        return {name: number for name, number in numbers.items() if math.isfinite(number)}
