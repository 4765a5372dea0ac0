"""The base classes of plug-ins, and the types in their signatures. `docs/extending.md` has examples.

Name a subclass in an experiment as `my_module:MyClass`.
"""

from helm_rllib.exploration.base import Bonus, Step, Total, Trained
from helm_rllib.exploration.transitions import Transitions
from helm_rllib.memory.core import Core
from helm_rllib.networks.encoder import Encoder
from helm_rllib.specs import ActionSpec, Entry, TaskSpec

__all__ = ["ActionSpec", "Bonus", "Core", "Encoder", "Entry", "Step", "TaskSpec", "Total", "Trained", "Transitions"]
