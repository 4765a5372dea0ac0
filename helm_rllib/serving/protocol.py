"""What passes between a client and a server of frozen models: plain data that Ray can send."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from helm_rllib.errors import RunError
from helm_rllib.frozen.sources import STUDENT_PREFIX, Use


@dataclass(frozen=True)
class ModelSpec:
    """Equal specs share one copy of the model."""

    name: str
    revision: str | None
    precision: str
    image_size: int | None = None
    use: Use = "image"
    layers: int | None = None
    # Of a student, once it is fitted. The fields above are then its teacher's.
    weights: Mapping[str, np.ndarray] | None = field(default=None, compare=False, repr=False)
    weights_hash: str | None = field(default=None, repr=False)

    @property
    def is_student(self) -> bool:
        return self.name.startswith(STUDENT_PREFIX)

    @property
    def is_auto(self) -> bool:
        return self.precision == "auto"

    @property
    def teacher(self) -> "ModelSpec":
        """Itself, unless it is a student."""
        return replace(self, name=self.name.removeprefix(STUDENT_PREFIX), weights=None, weights_hash=None)

    @property
    def title(self) -> str:
        """It tells apart the students of one teacher at two sizes."""
        return f"{self.name} at {self.image_size} px" if self.image_size else self.name

    def with_weights(self, weights: Mapping[str, np.ndarray]) -> "ModelSpec":
        content = b"".join(weights[name].tobytes() for name in sorted(weights))
        return replace(self, weights=weights, weights_hash=hashlib.sha256(content).hexdigest())


# What stands for the encoder of a method that has none, and of an env with no image. No hub id holds a space.
PIXELS = ModelSpec("grey pixels", None, "float32")
VECTOR = ModelSpec("the env's vector", None, "float32")


@dataclass(frozen=True)
class ModelInfo:
    width: int  # 0 for `PIXELS` and `VECTOR`, where it depends on the env
    fingerprint: float
    device: str
    image_size: int | None = None
    layers: int = 0
    token_mean: np.ndarray | None = None
    token_std: np.ndarray | None = None


@dataclass(frozen=True)
class Models:
    memory_encoder: ModelSpec | None = None
    language_model: ModelSpec | None = None
    bonus_encoder: ModelSpec | None = None  # of frames or of captions
    alignment_encoder: ModelSpec | None = None  # a text encoder, needed only to fit the bridge
    length: int = 0
    policy_encoder: ModelSpec | None = None

    def __iter__(self) -> Iterator[tuple[str, ModelSpec]]:
        """The role and spec of each model that is in use."""
        return ((role, spec) for role, spec in vars(self).items() if isinstance(spec, ModelSpec))

    def __bool__(self) -> bool:
        return any(True for _ in self)

    def mapped(self, change: Callable[[str, ModelSpec], ModelSpec]) -> "Models":
        """With `change(role, spec)` for each model that is in use."""
        changed: dict[str, Any] = {role: change(role, spec) for role, spec in self}
        return replace(self, **changed)

    def with_precisions(self, choose: Callable[[str, ModelSpec], str]) -> "Models":
        """With `choose(role, spec)` in place of each `auto`."""
        return self.mapped(lambda role, spec: replace(spec, precision=choose(role, spec)) if spec.is_auto else spec)

    def with_teachers(self) -> "Models":
        """For checks that come before the students are fitted."""
        return self.mapped(lambda _, spec: spec.teacher)


@dataclass(frozen=True)
class Session:
    """A fixed group of envs that step together."""

    name: str
    models: Models
    envs: int
    statistics: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    session: str
    steps: np.ndarray  # [B], each env's step number within its episode
    keys: list[bytes]  # [B], each env's frame
    bonus_keys: list[bytes]  # the frames or captions that the bonus needs
    frames: dict[bytes, np.ndarray | str]  # those whose embeddings the client lacks


@dataclass(frozen=True)
class Reply:
    history: np.ndarray | None  # [B, D]
    embeddings: dict[ModelSpec, dict[bytes, np.ndarray]]  # of the request's frames; the client has the others


def encoder_needs(models: Models, keys: list[bytes], bonus_keys: list[bytes]) -> dict[ModelSpec, list[bytes]]:
    """The frames that each encoder must embed. One that serves several roles embeds them once."""
    needs = {models.bonus_encoder: bonus_keys, models.memory_encoder: keys, models.policy_encoder: keys}
    return {spec: wanted for spec, wanted in needs.items() if spec}


RecentInputs = list[tuple[np.ndarray, np.ndarray]]  # embeddings [B, E] and steps [B] of earlier requests, oldest first


class SessionLostError(RunError):
    """The server restarted, or dropped an idle session. Open it again, with a replay."""


class FramesMissingError(RunError):
    """The cache no longer holds a frame that the request left out. Send it again, with all frames."""


class PoolFullError(RunError):
    """There is no room until another client leaves."""


class Backend(Protocol):
    """A server, in this process or in the pool."""

    can_lose_sessions: bool

    def settled(self, models: Models) -> Models: ...
    def describe(self, models: Models, envs: int) -> dict[str, ModelInfo]: ...
    def align(self, models: Models, mapping: str) -> np.ndarray: ...
    def open(self, session: Session, replay: RecentInputs) -> None: ...
    def step(self, request: Request) -> Reply: ...
    def close(self, prefix: str) -> None: ...
    def counters(self) -> dict[str, float]: ...
