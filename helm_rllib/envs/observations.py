"""From any observation space to a Dict of images, a goal, and flat vectors."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from helm_rllib.envs.images import ImageReader
from helm_rllib.errors import UserError, suggestion

MAX_NUMBERS = 65_536  # in one entry, once its labels are one-hot
_GOAL_KEYS = ("goal", "mission", "instruction")
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class AnyText(spaces.Text):
    """Text of any length and alphabet."""

    def __init__(self) -> None:
        super().__init__(max_length=1024, min_length=0)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


@dataclass(frozen=True, eq=False)
class _Leaf:
    path: tuple[Any, ...]
    space: gym.Space
    image: ImageReader | None

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def is_text(self) -> bool:
        return _is_text(self.space) or _is_stacked_text(self.space)

    def value_in(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation


def _is_text(space: gym.Space) -> bool:
    return isinstance(space, spaces.Text) or (space.dtype is not None and space.dtype.kind == "U")


def _is_stacked_text(space: gym.Space) -> bool:
    return isinstance(space, spaces.Tuple) and all(map(_is_text, space))


def _leaves(space: gym.Space, is_stack: bool, path: tuple[Any, ...] = ()) -> Iterator[_Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple) and not _is_stacked_text(space):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, is_stack, (*path, key))
    else:
        yield _Leaf(path, space, ImageReader.of(space, is_stack))


def _main_images(leaves: Sequence[_Leaf]) -> list[_Leaf]:
    """Plain pictures come before stacks, depth and the like, and the name `image` decides among equals."""
    images = [leaf for leaf in leaves if leaf.image]
    pictures = [leaf for leaf in images if leaf.image and leaf.image.is_picture]
    equals = [leaf for leaf in pictures if len(leaf.path) == 1] or pictures or images
    return [leaf for leaf in equals if leaf.name == "image"] or equals


def _named_goal(leaves: Sequence[_Leaf]) -> _Leaf | None:
    fitting = {leaf.name: leaf for leaf in leaves if leaf.is_text or isinstance(leaf.space, spaces.Discrete)}
    return next((fitting[key] for key in _GOAL_KEYS if key in fitting), None)


def _chosen(env_id: str, leaves: list[_Leaf], inputs: str | Sequence[str] | None) -> list[_Leaf]:
    goal = _named_goal(leaves)
    images = _main_images(leaves)
    if inputs is None and images:
        return [*images, *filter(None, [goal])]
    if inputs is None or inputs == "all":
        return [leaf for leaf in leaves if leaf is goal or isinstance(leaf.space, _NUMERIC)]
    # The names that `make_env` gives count too.
    by_role = {"image": images[:1], **{key: [goal] for key in _GOAL_KEYS if goal}}
    chosen = set()
    for name in inputs:
        found = [leaf for leaf in leaves if f"{leaf.name or 'vector'}.".startswith(f"{name}.")] or by_role.get(name)
        if not found:
            advice = suggestion(name, [leaf.name or ("image" if leaf.image else "vector") for leaf in leaves])
            raise UserError(f"env.inputs names {name}, which is no entry of {env_id}'s observations; {advice}")
        chosen.update(found)
    return [leaf for leaf in leaves if leaf in chosen]


def _newest_text(texts: Sequence[str]) -> str:
    return str(texts[-1])


def _read_numbers(name: str, space: gym.Space, width: int, value: Any) -> np.ndarray:
    if isinstance(space, spaces.Box):  # not cast to the space's type, which would hide a wrong one
        numbers = np.array(value, np.float64).reshape(-1)
        is_valid = len(numbers) == width and bool(np.isfinite(numbers).all())
    else:
        labels = np.asarray(value).astype(space.dtype)
        is_valid = labels in space
        numbers = np.asarray(spaces.flatten(space, labels), np.float64) if is_valid else labels
    if not is_valid:
        raise UserError(f"the env gave {value!r:.80} as {name}, which is not finite or not of its space {space}")
    return numbers


class Observations:
    """The main image is called `image`, the goal `goal`, and a bare vector `vector`. Other entries keep their names."""

    def __init__(self, env_id: str, space: gym.Space, inputs: str | Sequence[str] | None, is_stack: bool) -> None:
        leaves = list(_leaves(space, is_stack))
        chosen = _chosen(env_id, leaves, inputs)
        self.left_out = [leaf.name for leaf in leaves if leaf not in chosen]
        self.images: dict[str, ImageReader] = {}
        self.vectors: dict[str, gym.Space] = {}  # by name, the env's own space
        self._readers: dict[str, tuple[_Leaf, Callable[[Any], Any]]] = {}
        self._spaces: dict[str, gym.Space] = {}
        main = next(iter(_main_images(chosen)), None)
        goal = _named_goal(chosen) or next((leaf for leaf in chosen if leaf.is_text), None)
        for leaf in sorted(chosen, key=lambda leaf: leaf is not main):
            name = f"{leaf.name}_entry" if leaf.name in ("image", "goal") else leaf.name or "vector"
            if leaf is goal:
                self._add("goal", leaf, AnyText(), _newest_text if _is_stacked_text(leaf.space) else str)
            elif leaf.image:
                self.images[name := "image" if leaf is main else name] = leaf.image
                self._add(name, leaf, leaf.image.space, leaf.image)
            else:
                self._add_vector(env_id, name, leaf)
        if not (self.images or self.vectors):
            raise UserError(
                f"the agent would see no image and no numbers of {env_id}, whose observation space is {space}; it "
                "needs a Box, Discrete, MultiDiscrete or MultiBinary, alone or in a Dict or a Tuple"
            )
        self.space = spaces.Dict(self._spaces)

    def __call__(self, observation: Any) -> dict[str, Any]:
        return {name: read(leaf.value_in(observation)) for name, (leaf, read) in self._readers.items()}

    def _add(self, name: str, leaf: _Leaf, space: gym.Space, read: Callable[[Any], Any]) -> None:
        self._readers[name] = leaf, read
        self._spaces[name] = space

    def _add_vector(self, env_id: str, name: str, leaf: _Leaf) -> None:
        if not isinstance(leaf.space, _NUMERIC) or (width := spaces.flatdim(leaf.space)) > MAX_NUMBERS:
            raise UserError(
                f"{env_id}'s entry {name} has the space {leaf.space}, but an input must be an image, the one goal, "
                f"or at most {MAX_NUMBERS:,} numbers or labels; change env.inputs, or wrap the env"
            )
        flat: Any = spaces.flatten_space(leaf.space)
        self.vectors[name] = leaf.space
        space = spaces.Box(flat.low.astype(np.float64), flat.high.astype(np.float64), dtype=np.float64)
        self._add(name, leaf, space, functools.partial(_read_numbers, name, leaf.space, width))
