"""How the loops are compiled, and the instructions that numba lacks.

numba keeps compiled code until its own file changes, so after an edit here, delete `__pycache__`.
"""

import threading
from collections.abc import Callable
from typing import Any

import numba
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

# Sums may be reordered, but a value that is not finite still spreads to the output, where it is reported.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
# Held around a parallel loop. Without OpenMP, numba ends the process if two threads start one at once.
PARALLEL = threading.Lock()


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **_OPTIONS, **options)(function)
        except RuntimeError:  # no folder is writable, so each process compiles for itself
            return numba.njit(**_OPTIONS, **options)(function)

    return decorate


def use_torchs_threads() -> int:
    """Both share one OpenMP pool. numba's first call sets its size to all cores, so torch's count is put back."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    return threads


@intrinsic
def bits_of(_: Any, number: Any) -> Any:
    return numba.int32(numba.float32), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(32))


@intrinsic
def number_of(_: Any, bits: Any) -> Any:
    return numba.float32(numba.int32), lambda _, builder, __, args: builder.bitcast(args[0], ir.FloatType())


@intrinsic
def widened(_: Any, stored: Any) -> Any:
    """An entry of a cache as float32. numpy has no bfloat16, so those come as int16."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if stored == numba.float32:
            return args[0]
        return builder.bitcast(builder.shl(builder.zext(args[0], ir.IntType(32)), ir.IntType(32)(16)), ir.FloatType())

    return numba.float32(stored), build


def emit_prefetch(builder: Any, place: Any) -> None:
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(hint, [builder.bitcast(place, cgutils.voidptr_t), word(0), word(2), word(1)])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """A hint, which may point past the array's end."""

    def build(context: Any, builder: Any, __: Any, args: Any) -> None:
        emit_prefetch(builder, builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]]))

    return numba.void(array, numba.int64), build
