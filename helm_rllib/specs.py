"""What a task shows and takes, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Entry:
    """One part of an observation. An image is uint8 [H, W, C], words are int32 codes, and a vector is float32."""

    kind: Literal["image", "words", "vector"]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ActionSpec:
    """An action is an array of `shape`. `choices` has the number of values of each part, counted from 0."""

    kind: Literal["discrete", "multi_discrete", "multi_binary", "box"]
    shape: tuple[int, ...]
    choices: tuple[int, ...]  # empty for a box
    is_bounded: bool = False  # of a box: its parts then lie between -1 and 1

    @property
    def n(self) -> int:
        """The number of actions of a Discrete space."""
        if self.kind != "discrete":
            raise ValueError(f"only discrete actions have a number n, and these are of the kind {self.kind}")
        return self.choices[0]


@dataclass(frozen=True)
class TaskSpec:
    observations: Mapping[str, Entry]
    actions: ActionSpec
    frozen_features: int = 0  # the width of `Step.frozen`, for a bonus whose settings name a frozen encoder

    @property
    def frame(self) -> Entry:
        """The entry that `Transitions.frames` holds: the image, or without one the vector."""
        return self.observations[self.frame_name]

    @property
    def frame_name(self) -> str:
        return "image" if "image" in self.observations else "vector"
