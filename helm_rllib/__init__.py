"""Agents that remember and explore with frozen pretrained models, on Ray RLlib.

Public is what `__all__` lists, the command line, the YAML schema, the env ids and the run folder. All else is
internal, and may change in any release. Bad input raises `ValueError` with the cause and the fix.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["algorithm_config", "load_agent", "load_experiment", "make_env", "resume", "sweep", "train"]

if TYPE_CHECKING:
    from helm_rllib.agent.acting import load_agent
    from helm_rllib.config.loading import load_experiment
    from helm_rllib.envs.making import make_env
    from helm_rllib.sweeps.api import resume, sweep
    from helm_rllib.training.api import algorithm_config, train

# Imported on first use, since torch and Ray take seconds.
_HOMES = {
    "algorithm_config": "training.api",
    "load_agent": "agent.acting",
    "load_experiment": "config.loading",
    "make_env": "envs.making",
    "resume": "sweeps.api",
    "sweep": "sweeps.api",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'helm_rllib' has no attribute {name!r}")
    return getattr(importlib.import_module(f"helm_rllib.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
