"""The caption oracle of MiniGrid and BabyAI: what is held and which kinds of thing are in view, and no more."""

import functools

import numpy as np
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT, STATE_TO_IDX

_SCENERY = ("unseen", "empty", "wall", "floor", "agent")
_DOOR_STATES = {number: state for state, number in STATE_TO_IDX.items()}


def caption_of(view: np.ndarray) -> str:
    """From a symbolic view [N, N, 3], in which the agent's own cell shows what it holds."""
    return _caption(view.astype(np.uint8, copy=False).tobytes(), len(view))


@functools.lru_cache(maxsize=20_000)
def _caption(view: bytes, side: int) -> str:
    names = [_name(*view[start : start + 3]) for start in range(0, len(view), 3)]
    held = names.pop(side // 2 * side + side - 1)
    seen = sorted({name for name in names if name})
    listed = " and ".join(filter(None, [", ".join(seen[:-1]), *seen[-1:]])) or "nothing"
    return (f"You are holding {held}. " if held else "") + f"You can see {listed}."


def _name(kind: int, colour: int, state: int) -> str:
    if (thing := IDX_TO_OBJECT[kind]) in _SCENERY:
        return ""
    if thing == "lava":
        return thing
    words = f"{_DOOR_STATES[state]} " * (thing == "door") + f"{IDX_TO_COLOR[colour]} {thing}"
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"
