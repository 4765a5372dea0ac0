"""The int8 product for x86 processors that have AVX2 and lack VNNI.

There oneDNN lays the weights out again at every call, which on a few rows takes longer than the product.
"""

from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from helm_rllib.frozen.kernels.compiling import compiled, emit_prefetch

# A tile's sums fill half of the 16 registers. An instruction takes 4 inputs for each of 8 outputs.
ROWS, COLUMNS, DEPTH = 4, 16, 4
_BYTES, _PAIRS, _SUMS = (ir.VectorType(ir.IntType(bits), 256 // bits) for bits in (8, 16, 32))


def suits_this_processor() -> bool:
    features = llvmlite.binding.get_host_cpu_features()
    has_vnni = any(features.get(name) for name in ("avxvnni", "avx512vnni"))
    return bool(features.get("avx2")) and not has_vnni and not numba.config.CPU_NAME


def panels_of(levels: np.ndarray) -> np.ndarray:
    """int8 [N, K] -> [N / 16, K / 4, 16, 4], padded with zeros: the order in which the product reads them."""
    padded = np.pad(levels, ((0, -len(levels) % COLUMNS), (0, -levels.shape[1] % DEPTH)))
    return np.ascontiguousarray(padded.reshape(len(padded) // COLUMNS, COLUMNS, -1, DEPTH).swapaxes(1, 2))


@intrinsic
def _tile(_: Any, inputs: Any, panel: Any, sums: Any, ahead: Any, stride: Any) -> Any:
    """sums [4, 16] = inputs [K / 4, 4, 4] x panel [K / 4, 16, 4].

    Meanwhile it asks for the bytes from `ahead` after the panel's start, `stride` more at each step.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        x, w, out = (context.make_array(signature.args[i])(context, builder, args[i]) for i in range(3))

        def at(array: Any, kind: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [index])

        def call(name: str, result: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(result, [each.type for each in operands])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx2.{name}"), operands)

        number, halves = ir.IntType(64), COLUMNS // _SUMS.count
        totals = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(ROWS * halves)]
        with cgutils.for_range(builder, builder.extract_value(w.shape, 0)) as loop:

            def nth(count: int, offset: int) -> Any:
                return builder.add(builder.mul(loop.index, number(count)), number(offset))

            emit_prefetch(builder, at(w, ir.IntType(8), builder.add(args[3], builder.mul(loop.index, args[4]))))
            weights = [builder.load(at(w, _BYTES, nth(halves, half)), align=1) for half in range(halves)]
            for row in range(ROWS):
                four = builder.load(at(x, _SUMS.element, nth(ROWS, row)), align=1)
                lane = builder.insert_element(_SUMS(None), four, number(0))
                repeated = builder.bitcast(builder.shuffle_vector(lane, lane, _SUMS(None)), _BYTES)
                for total, weight in zip(totals[row * halves :], weights, strict=False):
                    fours = call("pmadd.wd", _SUMS, call("pmadd.ub.sw", _PAIRS, repeated, weight), _PAIRS([1] * 16))
                    builder.store(builder.add(builder.load(total), fours), total)
        for index, total in enumerate(totals):
            builder.store(builder.load(total), at(out, _SUMS, number(index)), align=1)

    return numba.void(inputs, panel, sums, numba.int64, numba.int64), build


@compiled()
def _tiles_of(levels: np.ndarray, steps: int) -> np.ndarray:
    """uint8 [B, K] -> [B / 4, K / 4, 4, 4], padded with zeros."""
    tiles = np.zeros((-(-len(levels) // ROWS), steps, ROWS), np.uint32)
    row = np.zeros(steps * DEPTH, np.uint8)
    fours = row.view(np.uint32)
    for b in range(len(levels)):
        for k in range(levels.shape[1]):
            row[k] = levels[b, k]
        for k in range(steps):
            tiles[b // ROWS, k, b % ROWS] = fours[k]
    return tiles


@compiled(parallel=True)
def multiply(levels: np.ndarray, panels: np.ndarray, scale: np.ndarray, threads: int) -> np.ndarray:
    """(levels [B, K] @ weights) x scale [N], as float32 [B, N]."""
    tiles, size = _tiles_of(levels, panels.shape[1]), panels[0].size
    out, share = np.empty((len(levels), len(scale)), np.float32), -(-len(panels) // threads)
    for thread in numba.prange(threads):
        sums = np.empty((ROWS, COLUMNS), np.int32)
        for p in range(thread * share, min((thread + 1) * share, len(panels))):
            first = p * COLUMNS
            for t in range(len(tiles)):  # between them, they fetch the next panel
                _tile(tiles[t], panels[p], sums, size + size * t // len(tiles), COLUMNS * DEPTH // len(tiles))
                for r in range(min(ROWS, len(levels) - t * ROWS)):
                    line, factors = out[t * ROWS + r, first:], scale[first:]
                    for c in range(min(COLUMNS, len(factors))):
                        line[c] = np.float32(sums[r, c]) * factors[c]
    return out
