"""Running a network once per distinct input. The outputs and the gradient are those of running it on all."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def unique_ids(rows: np.ndarray) -> np.ndarray:
    """[N, ...] -> [N]. Equal rows get equal numbers, counted from 0 in the order that they first appear."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])


def distinct_frames(frames: np.ndarray) -> tuple[Tensor, Tensor]:
    """[N, H, W, 3] -> the distinct ones, and each frame's place among them."""
    places = unique_ids(frames)
    return torch.from_numpy(frames[np.unique(places, return_index=True)[1]]), torch.from_numpy(places)


def on_rows(network: Callable[[Tensor], Tensor], table: Tensor, rows: Tensor) -> Tensor:
    """`network(table[rows])`."""
    distinct, place = rows.unique(return_inverse=True)
    return network(table.index_select(0, distinct)).index_select(0, place)


def on_distinct(network: Callable[[Tensor], Tensor], inputs: Tensor, ids: Tensor | None) -> Tensor:
    """`network(inputs)`, where rows that share an id are equal. [N, ...] -> [N, D]."""
    if ids is None:
        return network(inputs)
    distinct, place = ids.unique(return_inverse=True)
    examples = place.new_empty(len(distinct)).scatter_(0, place, torch.arange(len(ids), device=ids.device))
    return network(inputs.index_select(0, examples)).index_select(0, place)
