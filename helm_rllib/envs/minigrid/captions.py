"""The caption oracle of MiniGrid and BabyAI: what is held and which kinds of thing are in view, and no more."""

import functools
from collections.abc import Mapping

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX

from helm_rllib.envs.sentences import holding_and_seeing, with_article

_SCENERY = ("unseen", "empty", "wall", "floor", "agent")


def caption_of(view: np.ndarray) -> str:
    """From a symbolic view [N, N, 3], in which the agent's own cell shows what it holds."""
    return _caption(view.astype(np.uint8, copy=False).tobytes(), len(view))


@functools.lru_cache(maxsize=20_000)
def _caption(view: bytes, side: int) -> str:
    names = [_name(*view[start : start + 3]) for start in range(0, len(view), 3)]
    held = names.pop(side // 2 * side + side - 1)
    return holding_and_seeing(held, filter(None, names))


def _word(number: int, numbers: Mapping[str, int], unknown: str = "") -> str:
    """Users add objects, colours and states of their own, with or without naming them."""
    return next((word for word, its in numbers.items() if its == number), unknown)


@functools.cache
def _name(kind: int, colour: int, state: int) -> str:
    if (thing := _word(kind, OBJECT_TO_IDX, "thing")) in _SCENERY:
        return ""
    if thing == "lava":
        return thing
    words = " ".join(filter(None, [_word(state, STATE_TO_IDX) * (thing == "door"), _word(colour, COLOR_TO_IDX), thing]))
    return with_article(words)
