"""Finding an env by its id, in this process and in others."""

import importlib
import os
import sys
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from helm_rllib.envs.miniworld.opengl import import_miniworld, prefer_egl
from helm_rllib.errors import UserError, suggestion


def find_spec(env_id: str, folder: str | None = None) -> EnvSpec:
    """The registration of `Name-v0` or `my_module:Name-v0`. The module may be in the current folder or `folder`."""
    import minigrid  # noqa: F401 - registers its ids

    module, _, name = env_id.rpartition(":")
    if name.lower().startswith("miniworld") or module.partition(".")[0] == "miniworld":
        import_miniworld()
    if module:
        if not os.environ.get("DISPLAY"):  # the module may build on MiniWorld
            prefer_egl()
        _import(module, folder)
    try:
        namespace, base, version = parse_env_id(name)
    except gym.error.Error:
        raise UserError(f"env.id {env_id!r} is not a gymnasium id; write Name-v0 or my_module:Name-v0") from None
    if name in gym.registry:
        return gym.registry[name]
    if version is None and (newest := find_highest_version(namespace, base)) is not None:
        raise UserError(f"env.id {env_id} has no version; write {get_env_id(namespace, base, newest)}")
    advice = suggestion(name, gym.registry)
    advice = advice if advice.startswith("did you mean") else "`helm-rllib list --envs` shows the ids."
    raise UserError(f"env.id {env_id} is not registered; {advice} For an env of your own, write my_module:MyEnv-v0")


def module_path(env_id: str) -> Path | None:
    """The file or package that `find_spec` imported for this id, unless it is an installed one."""
    top = sys.modules.get(env_id.rpartition(":")[0].partition(".")[0])
    if top is None:
        return None
    path = Path(next(iter(top.__path__)) if hasattr(top, "__path__") else top.__file__ or "").resolve()
    return None if {"site-packages", "dist-packages"} & set(path.parts) else path


def _import(module: str, folder: str | None) -> None:
    # The run's own folder comes before the current one, and both after what is installed, so that a stray
    # file cannot shadow a library.
    sys.path.extend(path for path in dict.fromkeys((folder, os.getcwd())) if path and path not in sys.path)
    importlib.invalidate_caches()
    try:
        importlib.import_module(module)
    except Exception as error:  # the user's module may raise anything
        is_absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        fix = f"; put {module}.py in the current folder, or install it" if is_absent else ""
        raise UserError(f"cannot import {module}, which env.id names: {type(error).__name__}: {error}{fix}") from error
