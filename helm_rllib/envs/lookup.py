"""Finding an env by its id, in this process and in others."""

import os
from collections.abc import Callable

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from helm_rllib.config.modules import import_module
from helm_rllib.envs.miniworld.opengl import import_miniworld, prefer_egl
from helm_rllib.envs.suites import require_installed, suite_of
from helm_rllib.errors import UserError, suggestion


def find_spec(env_id: str) -> EnvSpec:
    """The registration of `Name-v0` or `my_module:Name-v0`, or a new one for the class or function `my_module:Name`."""
    import minigrid  # noqa: F401 - registers its ids

    module, _, name = env_id.rpartition(":")
    if name.lower().startswith("miniworld") or module.partition(".")[0] == "miniworld":
        import_miniworld()
    if (module or name not in gym.registry) and (suite := suite_of(module, name)):
        require_installed(suite, env_id)
        import_module(suite.module, "env.id")
    if module:
        if not os.environ.get("DISPLAY"):  # the module may build on MiniWorld
            prefer_egl()
        imported = import_module(module, "env.id")
        if name not in gym.registry and callable(getattr(imported, name, None)):
            return EnvSpec(name, f"{module}:{name}")
    try:
        namespace, base, version = parse_env_id(name)
    except gym.error.Error:
        raise UserError(f"env.id {env_id!r} is not a gymnasium id; write Name-v0 or my_module:MyEnv") from None
    if name in gym.registry:
        return gym.registry[name]
    if version is None and (newest := find_highest_version(namespace, base)) is not None:
        raise UserError(f"env.id {env_id} has no version; write {get_env_id(namespace, base, newest)}")
    advice = suggestion(name, [*gym.registry, *(dir(imported) if module else [])])
    advice = advice if advice.startswith("did you mean") else "`helm-rllib list --envs` shows the ids."
    raise UserError(f"env.id {env_id} is not registered; {advice} For an env of your own, write my_module:MyEnv")


def find_wrapper(name: str) -> Callable[..., gym.Env]:
    module, _, attribute = name.partition(":")
    imported = import_module(module, "env.wrappers")
    found: Callable[..., gym.Env] | None = getattr(imported, attribute, None)
    if not callable(found):
        advice = suggestion(attribute, [each for each in dir(imported) if not each.startswith("_")])
        raise UserError(f"env.wrappers names {name}, but {module} has no such class or function; {advice:.300}")
    return found
