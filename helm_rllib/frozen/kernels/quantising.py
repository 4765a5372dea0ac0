"""From float32 activations to 8-bit levels, and back."""

from typing import Any

import numba
import numpy as np

from helm_rllib.frozen.kernels.compiling import bits_of, compiled, number_of

_F = np.float32


@compiled()
def _in_order(bits: int) -> Any:
    """Between a float's bits and an integer that sorts like it. Only the minimum of integers is vectorised."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@compiled()
def _range_of(x: np.ndarray) -> tuple[Any, Any]:
    least, most = np.int32(2**31 - 1), np.int32(-(2**31))
    for i in range(len(x)):
        rank = _in_order(bits_of(x[i]))
        least, most = min(least, rank), max(most, rank)
    return number_of(_in_order(least)), number_of(_in_order(most))


@compiled()
def quantise_rows(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[B, D] -> uint8 levels [B, D], and each row's lowest value and step [B, 2]."""
    levels, ranges = np.empty(x.shape, np.uint8), np.empty((len(x), 2), _F)
    for b in range(len(x)):
        low, high = _range_of(x[b])
        step = (high - low) / _F(255) + _F(1e-12)
        ranges[b, 0], ranges[b, 1] = low, step
        for d in range(x.shape[1]):
            levels[b, d] = np.int32(np.rint((x[b, d] - low) / step))
    return levels, ranges


@compiled()
def restore_rows(product: np.ndarray, ranges: np.ndarray, bias: np.ndarray, weight_sums: np.ndarray) -> None:
    """Turn the product of levels [B, N] into the layer's output, in place."""
    for b in range(len(product)):
        low, step = ranges[b, 0], ranges[b, 1]
        for n in range(product.shape[1]):
            product[b, n] = product[b, n] * step + low * weight_sums[n] + bias[n]


@compiled()
def _step_and_zero(lows: np.ndarray, highs: np.ndarray) -> tuple[Any, Any]:
    low, high = min(_range_of(lows)[0], _F(0)), _range_of(highs)[1]
    step = (max(high, _F(0)) - low) / _F(255) + _F(1e-12) + _F(0) * (high + _range_of(lows)[0])  # keeps a NaN
    return step, np.rint(-low * (_F(1) / step))


@compiled()
def _write_levels(x: np.ndarray, per_step: Any, zero: Any, levels: np.ndarray) -> None:
    for i in range(len(x)):
        levels[i] = np.int32(min(np.rint(x[i] * per_step) + zero, _F(255)))


@compiled(parallel=True)
def quantise_parts(x: np.ndarray, levels: np.ndarray) -> tuple[float, int]:
    """Write x [parts, N] as uint8 levels with one range. Gives their step, and the level of a padding's zero."""
    lows, highs = np.empty(len(x), _F), np.empty(len(x), _F)
    for part in numba.prange(len(x)):
        lows[part], highs[part] = _range_of(x[part])
    step, zero = _step_and_zero(lows, highs)
    for part in numba.prange(len(x)):
        _write_levels(x[part], _F(1) / step, zero, levels[part])
    return step, int(zero)
