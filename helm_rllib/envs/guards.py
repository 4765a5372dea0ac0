"""Wrappers against what other people's envs do: raise or exit, and draw from the process's own generators."""

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from helm_rllib.errors import RunError, UserError, describe_failure

_NUMPY: Any = np.random  # its stubs lack the two functions that swap its generator
_OLD_STEP = "expected 5, got 4"


class NamingFaults(gym.Wrapper):
    def __init__(self, env: gym.Env, env_id: str) -> None:
        super().__init__(env)
        self._env_id = env_id

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        try:
            return self.env.reset(seed=seed, options=options)
        except (UserError, RunError):
            raise
        except (Exception, SystemExit) as error:
            raise self._fault("reset", error) from error

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        try:
            return self.env.step(action)
        except (UserError, RunError):
            raise
        except (Exception, SystemExit) as error:
            raise self._fault("step", error) from error

    def _fault(self, method: str, error: BaseException) -> RunError:
        if _OLD_STEP in str(error):
            return RunError(
                f"{self._env_id}'s step gives four values; end it with "
                "`return observation, reward, done, False, info`, where the fourth says that time ran out"
            )
        return RunError(f"{self._env_id} failed in {method}: {describe_failure(error)}")


class OwnGenerators(gym.Wrapper):
    """An env with its own state of `random` and `np.random`, which a seeded reset seeds.

    So an env that draws from those repeats by its seed, whatever else the process does.
    """

    def __init__(self, make: Callable[[], gym.Env], seed: int) -> None:
        self._seed(seed)
        with self._own_state():
            super().__init__(make())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._seed(seed)
        with self._own_state():
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        with self._own_state():
            return self.env.step(action)

    def _seed(self, seed: int) -> None:
        self._python = random.Random(seed).getstate()
        self._numpy: np.random.BitGenerator = np.random.MT19937(seed)

    @contextlib.contextmanager
    def _own_state(self) -> Iterator[None]:
        python, numpy = random.getstate(), _NUMPY.get_bit_generator()
        random.setstate(self._python)
        _NUMPY.set_bit_generator(self._numpy)
        try:
            yield
        finally:
            self._python = random.getstate()
            random.setstate(python)
            _NUMPY.set_bit_generator(numpy)
