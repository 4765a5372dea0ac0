"""The facts about an env that shape the policy. `run.json` keeps them, so they are plain data."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from helm_rllib.envs.goals import MAX_WORDS, goal_codes
from helm_rllib.envs.scales import quantised, standardised
from helm_rllib.errors import UserError
from helm_rllib.specs import ActionSpec, Entry, TaskSpec

_USE_OUR_ENV = "use the env that helm_rllib.make_env gives"


@dataclass(frozen=True)
class Task:
    height: int  # of the main image; 0 without one
    width: int
    actions: int  # how many a Discrete space has, or how many parts an action of another has
    reads_goal: bool
    fixed_goal: str | None = None  # a goal that never changes tells the policy nothing, so it is not an input
    module_folder: str | None = None  # where the user's own env module was found
    channels: int = 3
    newest_frame: list[int] = field(default_factory=lambda: [0, 1, 2])  # the channels of its red, green and blue
    other_images: dict[str, list[int]] = field(default_factory=dict)  # their shapes
    vectors: dict[str, int] = field(default_factory=dict)  # their widths; the policy gets them end to end
    left_out: list[str] = field(default_factory=list)  # entries of the observation that the agent does not see
    scales: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # by entry, from a random policy
    action_kind: Literal["discrete", "multi_discrete", "multi_binary", "box"] = "discrete"
    action_shape: list[int] = field(default_factory=list)
    action_choices: list[int] = field(default_factory=list)  # of each part
    action_bounds: list[list[float | None]] = field(default_factory=list)  # of each part; None is no bound
    wrapper_folders: dict[str, str | None] = field(default_factory=dict)
    package: str | None = None  # that the env's class comes from

    @property
    def has_image(self) -> bool:
        return self.height > 0

    @property
    def module_folders(self) -> list[str | None]:
        return [self.module_folder, *self.wrapper_folders.values()]

    @functools.cached_property
    def images(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """By the policy's name for it, each image's name in the observation, and its shape."""
        main = {"image": ("image", (self.height, self.width, self.channels))} if self.has_image else {}
        others = enumerate(self.other_images.items(), start=2)
        return main | {f"image_{number}": (name, tuple(shape)) for number, (name, shape) in others}

    @functools.cached_property
    def spec(self) -> TaskSpec:
        entries = {name: Entry("image", shape) for name, (_, shape) in self.images.items()}
        entries |= {"goal": Entry("words", (MAX_WORDS,))} if self.reads_goal else {}
        entries |= {"vector": Entry("vector", (sum(self.vectors.values()),))} if self.vectors else {}
        if self.action_kind == "discrete":
            return TaskSpec(entries, ActionSpec("discrete", (), (self.actions,)))
        is_bounded = self.action_kind == "box" and bool(np.isfinite(self._bounds).all())
        return TaskSpec(entries, ActionSpec(self.action_kind, (self.actions,), tuple(self.action_choices), is_bounded))

    def policy_inputs(self, observation: Any) -> dict[str, np.ndarray]:
        """From an observation of `make_env`, or from its only image or vector."""
        parts = observation
        if not isinstance(observation, dict):
            parts = {"image" if self.has_image else next(iter(self.vectors)): observation}
        inputs = {name: self._image(parts, *own) for name, own in self.images.items()}
        goal = parts.get("goal")
        if self.reads_goal:
            if goal is None:
                raise UserError("this task has a goal; pass the whole observation, not the image alone")
            inputs["goal"] = goal_codes(goal)
        elif self.fixed_goal is not None and goal not in (None, self.fixed_goal):
            raise UserError(
                f"the env declares one mission, {self.fixed_goal!r}, but gave {goal!r}; "
                "list the parts that vary as placeholders of its MissionSpace"
            )
        if self.vectors:
            inputs["vector"] = np.concatenate([self._vector(parts, name) for name in self.vectors], dtype=np.float32)
        return inputs

    def frozen_input(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """What a frozen model gets of the policy's inputs: the newest frame as RGB, or without an image the vector."""
        if not self.has_image:
            return inputs["vector"]
        is_rgb = self.channels == 3 and self.newest_frame == [0, 1, 2]
        return inputs["image"] if is_rgb else np.ascontiguousarray(inputs["image"][..., self.newest_frame])

    def env_action(self, action: Any) -> Any:
        """The policy's action as one of `make_env`. In a Box, -1 and 1 stand for the bounds, if there are both."""
        if self.action_kind == "discrete":
            return int(action)
        if self.action_kind == "box":
            low, high = self._bounds
            with np.errstate(invalid="ignore"):
                stretched = (low + high) / 2 + action * (high - low) / 2
            action = np.where(np.isfinite(stretched), stretched, action).clip(low, high).astype(np.float32)
        return np.reshape(action, self.action_shape)

    def random_action(self, generator: np.random.Generator) -> Any:
        """As the policy would give it."""
        if self.action_kind == "box":
            return generator.uniform(-1, 1, self.actions).astype(np.float32)
        return generator.integers(self.action_choices or self.actions)

    @functools.cached_property
    def _bounds(self) -> np.ndarray:
        """[2, parts]."""
        bounds = np.array(self.action_bounds, np.float64).reshape(-1, 2)
        return np.where(np.isnan(bounds), [-np.inf, np.inf], bounds).T

    @functools.cached_property
    def _scales(self) -> dict[str, dict[str, np.ndarray]]:
        return {name: {key: np.array(x) for key, x in scale.items()} for name, scale in self.scales.items()}

    def _image(self, parts: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> np.ndarray:
        image = np.asarray(parts.get(name))
        kind = "float32" if name in self.scales else "uint8"
        if image.shape != shape or image.dtype != kind:
            raise UserError(
                f"the {name} is {image.dtype} {list(image.shape)}, but this agent takes {kind} {list(shape)}; "
                f"{_USE_OUR_ENV}"
            )
        return quantised(image, **self._scales[name]) if name in self.scales else image

    def _vector(self, parts: Mapping[str, Any], name: str) -> np.ndarray:
        if np.shape(vector := parts.get(name, ())) != (self.vectors[name],):
            raise UserError(f"this agent takes {self.vectors[name]} numbers as the entry {name}; {_USE_OUR_ENV}")
        return standardised(np.asarray(vector), **self._scales[name]) if name in self.scales else np.asarray(vector)
