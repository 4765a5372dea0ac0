"""Packing pieces of episodes into the rows of a batch.

A gradient cannot cross a rollout's cut. If rows were cut from the pieces laid end to end, it would be cut again
wherever a row ends. So each piece is cut into chunks from its own start, and whole chunks share a row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    """[rows, width] each."""

    places: np.ndarray  # in the pieces laid end to end; padding repeats its row's last place
    is_step: np.ndarray  # false for padding, and for a chunk's bootstrap
    restart: np.ndarray  # true where a chunk begins


def aligned_rows(lengths: Sequence[int], length: int, bootstrap: bool = False) -> Rows:
    """Rows for pieces of so many steps, with at most `length` steps in a chunk.

    With `bootstrap`, each piece has one more place than steps, each chunk ends with the place after its last step, and
    a row has `length` + 1 places.
    """
    width = length + bootstrap
    if width == 1:
        everywhere = np.ones((sum(lengths), 1), bool)
        return Rows(np.arange(sum(lengths))[:, None], everywhere, everywhere)
    chunks, start = [], 0
    for steps in lengths:
        chunks += [(start + offset, min(length, steps - offset) + bootstrap) for offset in range(0, steps, length)]
        start += steps + bootstrap
    packed = _best_fit(chunks, width)
    rows = Rows(np.zeros((len(packed), width), np.int64), *np.zeros((2, len(packed), width), bool))
    for row, members in enumerate(packed):
        column = 0
        for first, size in members:
            rows.places[row, column:] = np.minimum(first + np.arange(width - column), first + size - 1)
            rows.is_step[row, column : column + size - bootstrap] = True
            rows.restart[row, column] = True
            column += size
    return rows


def consecutive_rows(lengths: Sequence[int], length: int) -> Rows:
    """As `aligned_rows` with `bootstrap`, for a policy without a state. A row's last place is the next one's first."""
    is_step = np.insert(np.ones(sum(lengths), bool), np.cumsum(lengths), False)
    last = len(is_step) - 1
    places = np.minimum(np.arange(0, last, length)[:, None] + np.arange(length + 1), last)
    return Rows(places, is_step[places], ~is_step[places - 1])


def _best_fit(chunks: Sequence[tuple[int, int]], width: int) -> list[list[tuple[int, int]]]:
    """The longest first, each into the fullest row that has room. A chunk is its first place and its size."""
    rows: list[list[tuple[int, int]]] = []
    by_room: list[list[int]] = [[] for _ in range(width + 1)]
    for first, size in sorted(chunks, key=lambda chunk: -chunk[1]):
        room = next((room for room in range(size, width) if by_room[room]), width)
        if room == width:
            by_room[width].append(len(rows))
            rows.append([])
        row = by_room[room].pop()
        rows[row].append((first, size))
        by_room[room - size].append(row)
    return rows
