"""Finding an env by its id, in this process and in others."""

import os

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from helm_rllib.config.modules import import_module, look_in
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
        look_in(folder)
        import_module(module, "env.id")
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
