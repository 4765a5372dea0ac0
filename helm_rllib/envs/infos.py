"""The entries of `info` that a bonus reads at each step."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from helm_rllib.errors import UserError


def caption_in(info: Mapping[str, Any]) -> str:
    if not isinstance(caption := info.get("caption"), str):
        raise UserError(f'this run needs text as info["caption"] at each reset and step, but the env gave {caption!r}')
    return str(caption)


def position_in(info: Mapping[str, Any]) -> np.ndarray:
    with contextlib.suppress(TypeError, ValueError):
        position = np.array(info.get("position"), np.float64).reshape(-1)
        if position.size and np.isfinite(position).all():
            return position
    raise UserError(
        f'the bonus needs numbers as info["position"] at each reset and step, but the env gave {info.get("position")!r}'
    )


_INFO_READERS: dict[str, Callable[[Mapping[str, Any]], Any]] = {"caption": caption_in, "position": position_in}


def read_info(info: Mapping[str, Any], entry: str | None) -> dict[str, Any]:
    """`info` with that entry alone, checked and copied, since an env may write the next one into the same array."""
    if entry is None:
        return {}
    if entry in _INFO_READERS:
        return {entry: _INFO_READERS[entry](info)}
    if entry not in info:
        raise UserError(f'the bonus needs info["{entry}"] at each reset and step, but the env left it out')
    return {entry: copy.deepcopy(info[entry])}
