"""Compiled CPU loops for what lies between a frozen model's matrix products.

Each product flushes the processor's caches, so a dozen small torch calls after it cost half as much again.
Every loop here has a plain torch twin, which other devices use and the tests compare it with.
"""

from helm_rllib.frozen.kernels import multiplying
from helm_rllib.frozen.kernels.attending import attend
from helm_rllib.frozen.kernels.compiling import PARALLEL, use_torchs_threads
from helm_rllib.frozen.kernels.quantising import quantise_parts, quantise_rows, restore_rows

__all__ = ["PARALLEL", "attend", "multiplying", "quantise_parts", "quantise_rows", "restore_rows", "use_torchs_threads"]
