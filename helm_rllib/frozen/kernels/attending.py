"""Attention over a ring of keys and values, at the speed of reading it."""

import numba
import numpy as np

from helm_rllib.frozen.kernels.compiling import bits_of, compiled, prefetch, widened

_F = np.float32
_AHEAD = 1024  # entries of a cache that are asked for early; the processor's own guessing stops at each page


@compiled()
def _store(row: np.ndarray, numbers: np.ndarray) -> None:
    if row.itemsize == 4:
        for i in range(len(row)):
            row[i] = numbers[i]
    else:
        for i in range(len(row)):
            bits = bits_of(numbers[i])
            row[i] = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16  # a half rounds to even


@compiled(inline="always")
def _four_rows(rows: np.ndarray, first: int) -> tuple[int, int, int, int]:
    """The rows from `first` on; past the end, the last again. Four at a time keep the processor's units busy."""
    width, last = rows.shape[1], len(rows) - 1
    for entry in range(first * width + _AHEAD, (first + 4) * width + _AHEAD, 64 // rows.itemsize):
        prefetch(rows, entry)
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@compiled()
def _score(query: np.ndarray, keys: np.ndarray, scores: np.ndarray) -> None:
    """scores [N] = keys [N, W] @ query."""
    for first in range(0, len(keys), 4):
        i, j, k, m = _four_rows(keys, first)
        a = b = c = d = _F(0)
        for w in range(len(query)):
            a, b = a + query[w] * widened(keys[i, w]), b + query[w] * widened(keys[j, w])
            c, d = c + query[w] * widened(keys[k, w]), d + query[w] * widened(keys[m, w])
        scores[i], scores[j], scores[k], scores[m] = a, b, c, d


@compiled()
def _mix(weights: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """out [W] += weights [N] @ values [N, W]."""
    for first in range(0, len(values), 4):
        i, j, k, m = _four_rows(values, first)
        a, b, c, d = weights[i], weights[j] * _F(j > i), weights[k] * _F(k > j), weights[m] * _F(m > k)
        for w in range(len(out)):
            pair = a * widened(values[i, w]) + b * widened(values[j, w])
            out[w] += pair + c * widened(values[k, w]) + d * widened(values[m, w])


@compiled()
def _softmax(scores: np.ndarray, cap: float) -> None:
    top, mass = _F(-np.inf), _F(0)
    for i in range(len(scores)):
        scores[i] = cap * np.tanh(scores[i] / cap) if cap else scores[i]
        top = max(top, scores[i])
    for i in range(len(scores)):
        scores[i] = _F(0) if scores[i] - top < -46 else np.exp(scores[i] - top)  # subnormals are 100 times slower
        mass += scores[i]
    for i in range(len(scores)):
        scores[i] /= mass


@compiled()
def _attend_one(
    query: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    step: int,
    filled: int,
    by_age: np.ndarray,
    start: np.ndarray,
    cap: float,
    out: np.ndarray,
) -> None:
    """One query [W] over one ring [M, W]. Scores run from the oldest step to the newest, then the others follow."""
    oldest = (step - filled + 1) % len(keys)
    early = min(filled, len(keys) - oldest)  # those before the ring wraps
    scores = np.zeros(max(filled, len(by_age)) + len(start) // 2, _F)
    _score(query, keys[oldest : oldest + early], scores)
    _score(query, keys[: filled - early], scores[early:])
    for age in range(len(by_age)):
        scores[filled - 1 - age if age < filled else age] += by_age[age]
    for w in range(len(query) if len(start) else 0):
        scores[-1] += query[w] * start[0, w]
    _softmax(scores, cap)
    for w in range(len(out)):
        out[w] = scores[-1] * start[1, w] if len(start) else 0
    _mix(scores, values[oldest : oldest + early], out)
    _mix(scores[early:], values[: filled - early], out)


@compiled(parallel=True)
def attend(
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    steps: np.ndarray,
    filled: np.ndarray,
    by_age: np.ndarray,
    start: np.ndarray,
    cap: float,
    out: np.ndarray,
) -> None:
    """`Window.attend`, reading only the places that each episode has filled. What is absent is an empty array."""
    heads, rows, length, _ = keys.shape
    for index in numba.prange(heads * rows):
        h, b = divmod(np.int64(index), rows)  # by head, so that every thread gets long and short episodes
        step, count = steps[b], min(filled[b], length)
        _store(keys[h, b, step % length], key[b, h])
        _store(values[h, b, step % length], value[b, h])
        for g in range(query.shape[2]):
            _attend_one(
                query[b, h, g], keys[h, b], values[h, b], step, count, by_age[h, b], start[h], cap, out[b, h, g]
            )
