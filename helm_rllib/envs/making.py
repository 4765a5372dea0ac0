"""From an experiment's `env` section to the env that the agent sees."""

import copy
import functools
import inspect
import os
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from helm_rllib.config.env import EnvSettings, WrapperSettings
from helm_rllib.config.loading import ExperimentLike, load_experiment
from helm_rllib.envs.adapter import Adapter
from helm_rllib.envs.endings import Judged
from helm_rllib.envs.guards import NamingFaults
from helm_rllib.envs.lookup import find_spec, find_wrapper
from helm_rllib.envs.minigrid.pixels import MiniGridPixels, has_symbolic_view, silence_level_generator
from helm_rllib.envs.miniworld.opengl import import_miniworld
from helm_rllib.envs.miniworld.scenes import OwnScene, constructing, is_miniworld, is_stock_miniworld, lean_kwargs
from helm_rllib.envs.noisy_tv import NoisyTV
from helm_rllib.envs.old_api import FromOldGym, has_old_reset
from helm_rllib.errors import UserError, describe_failure

# On MiniGrid these are meant for the pixels. Any other wrapper gets the observations that it gets in a plain script.
_FOR_PIXELS = ("FrameStackObservation", "DelayObservation")


def make_env(experiment: ExperimentLike) -> gym.Env:
    """The experiment's gymnasium env.

    Observations are a Dict: `image`, uint8 [H, W, C], any `goal` text, and any other inputs as flat vectors.
    """
    return _Remakeable(load_experiment(experiment).env)


class _Remakeable(gym.Wrapper):
    """Its `spec` makes it again from the settings, as gymnasium's checker and vector envs do."""

    def __init__(self, settings: EnvSettings, **kwargs: Any) -> None:
        self._settings = settings.model_copy(update={"kwargs": settings.kwargs | kwargs})
        super().__init__(_adapted(self._settings, None))

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        inner = self.env.spec
        again = functools.partial(_Remakeable, self._settings)
        return inner and replace(inner, entry_point=again, kwargs={}, additional_wrappers=())


def build_env(settings: EnvSettings, spec: EnvSpec | None = None) -> gym.Env:
    """As `make_env`, but whatever the env raises becomes a message."""
    return NamingFaults(_adapted(settings, spec), settings.id)


def _adapted(settings: EnvSettings, spec: EnvSpec | None) -> gym.Env:
    env = _made(spec or find_spec(settings.id), settings.kwargs)
    silence_level_generator(env.unwrapped)
    env = OwnScene(env) if is_miniworld(env) else env
    for wrapper in settings.wrappers:
        env = _wrapped(_in_pixels(env, settings) if wrapper.id.endswith(_FOR_PIXELS) else env, wrapper)
    env = adapter = Adapter(_in_pixels(env, settings), settings)
    if settings.max_episode_steps is not None:
        env = gym.wrappers.TimeLimit(env, settings.max_episode_steps)
    env = Judged(env, adapter, settings)
    if (action := settings.noisy_tv_action) is None:
        return env
    if not isinstance(env.action_space, gym.spaces.Discrete) or action not in env.action_space:
        raise UserError(f"env.noisy_tv_action is {action}, but the actions of {settings.id} are {env.action_space}")
    if "image" not in adapter.observations.images:
        raise UserError(f"env.noisy_tv_action needs an image to show its static in, and {settings.id} has none")
    return NoisyTV(env, action)


def _in_pixels(env: gym.Env, settings: EnvSettings) -> gym.Env:
    wants_direction = settings.inputs == "all" or "direction" in (settings.inputs or ())
    return MiniGridPixels(env, wants_direction) if has_symbolic_view(env) else env


def _made(spec: EnvSpec, kwargs: Mapping[str, Any]) -> gym.Env:
    if is_stock_miniworld(spec):  # the registration may come from another process
        import_miniworld()
    if kwargs.get("render_mode") != "human":  # pygame would look for a sound card, noisily
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
            # Its own choice without a display ends, as it closes, the EGL connection that MiniWorld shares.
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    try:
        with constructing():
            creator: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
            arguments = _arguments_for(creator, lean_kwargs(spec, copy.deepcopy(dict(kwargs))), spec.kwargs)
            is_modern = inspect.isclass(creator) and issubclass(creator, gym.Env) and not has_old_reset(creator)
            if not is_modern:
                spec = replace(spec, entry_point=_Creator(creator))
            return gym.make(spec, disable_env_checker=True, **arguments)
    except (Exception, SystemExit) as error:  # the user's constructor may raise anything
        cause = error.__cause__ or error.__context__ if "from the environment creator" in str(error) else None
        text = describe_failure(cause or error)
        raise UserError(f"cannot make {spec.id} with env.kwargs {dict(kwargs)}: {text}") from error


class _Creator:
    """A function or a class that may give an env of the old interface."""

    def __init__(self, creator: Callable[..., Any]) -> None:
        self._creator = creator

    def __call__(self, **kwargs: Any) -> gym.Env:
        env: Any = self._creator(**kwargs)
        if not (hasattr(env, "reset") and hasattr(env, "step")):
            raise TypeError(f"it gave a {type(env).__name__}, which is no env")
        if not has_old_reset(env):
            return cast(gym.Env, env)
        if "seed" in _parameters(self._creator) and "seed" not in kwargs:
            return FromOldGym(env, lambda seed: self._creator(**kwargs, seed=seed))
        return FromOldGym(env)


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # written in C
        return {}


def _arguments_for(
    function: Callable[..., Any], kwargs: dict[str, Any], registered: Collection[str] = ()
) -> dict[str, Any]:
    """A list becomes a tuple where the default is one. An env in RLlib's style gets all as its one `config`."""
    parameters = _parameters(function)
    if list(parameters) in (["config"], ["env_config"]) and not kwargs.keys() & {*parameters, "max_episode_steps"}:
        [only] = parameters.values()
        return {only.name: kwargs} if kwargs or (only.default is only.empty and only.name not in registered) else {}
    tuples = {name for name, each in parameters.items() if isinstance(each.default, tuple)}
    return {name: tuple(x) if name in tuples and isinstance(x, list) else x for name, x in kwargs.items()}


def _wrapped(env: gym.Env, wrapper: WrapperSettings) -> gym.Env:
    kind = find_wrapper(wrapper.id)
    try:
        wrapped = kind(env, **_arguments_for(kind, copy.deepcopy(wrapper.kwargs)))
    except (Exception, SystemExit) as error:  # the user's wrapper may raise anything
        raise UserError(f"cannot apply {wrapper.id} with {wrapper.kwargs}: {describe_failure(error)}") from error
    if not isinstance(wrapped, gym.Env):
        raise UserError(f"the wrapper {wrapper.id} gave a {type(wrapped).__name__}, but must give a gymnasium env")
    return wrapped
