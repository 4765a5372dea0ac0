"""The client of a frozen server: one call per vector step, and recovery if the server forgets."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from helm_rllib.errors import RunError
from helm_rllib.frozen.embedding_cache import frame_key
from helm_rllib.memory.summaries import Summary
from helm_rllib.serving.protocol import (
    Backend,
    FramesMissingError,
    ModelSpec,
    Reply,
    Request,
    Session,
    SessionLostError,
    encoder_needs,
)

_ATTEMPTS = 6
_MAX_KNOWN_BYTES = 40e6  # per encoder


@dataclass(frozen=True)
class FrozenOutputs:
    inputs: dict[str, np.ndarray]  # for the policy, as far as it has them: `history` [B, D] and `features` [B, E]
    bonus_embeddings: list[np.ndarray]  # per due row, if the bonus has a frozen encoder


class FrozenClient:
    """It keeps the embeddings that it has been sent, so a repeated frame travels as its key alone.

    `reach` is how many of the newest steps can affect a history; that many are kept for a replay.
    """

    def __init__(self, backend: Backend, session: Session, reach: int, summary: Summary | None) -> None:
        self._backend, self._session = backend, session
        self._is_open = False
        self._recent: deque[tuple[list[np.ndarray], np.ndarray]] = deque(
            maxlen=reach if backend.can_lose_sessions else 0
        )
        self._known: dict[ModelSpec | None, dict[bytes, np.ndarray]] = defaultdict(dict)
        self._summary = summary

    def step(
        self,
        frames: Sequence[np.ndarray],
        ages: Sequence[int] | np.ndarray,
        due: Sequence[int] = (),
        infos: Sequence[Mapping[str, Any]] = (),
    ) -> FrozenOutputs:
        """`frames` are of `Task.frozen_input`. `ages` is each env's step number; 0 starts a new history.

        The bonus gets the embeddings of the `due` rows: of their frames, or for a text encoder of their infos'
        captions.
        """
        models = self._session.models
        if not models:
            return FrozenOutputs({}, [])
        request, by_key = self._request(frames, ages, due if models.bonus_encoder else (), infos)
        needs = encoder_needs(models, request.keys, request.bonus_keys)
        inputs = {}
        if models.language_model or any(key not in self._known[model] for model in needs for key in needs[model]):
            history = self._exchange(request, by_key).history
            if history is not None:
                inputs["history"] = history.copy()
                self._keep_for_a_restart(request)
        if self._summary:
            embeddings = np.stack(self._embeddings(models.memory_encoder, request.keys))
            inputs["history"] = self._summary.step(request.keys, embeddings, request.steps)
        if models.policy_encoder:
            statistics = self._session.statistics
            embeddings = np.stack(self._embeddings(models.policy_encoder, request.keys))
            inputs["features"] = (embeddings - statistics["features_mean"]) / statistics["features_std"]
        return FrozenOutputs(inputs, self._embeddings(models.bonus_encoder, request.bonus_keys))

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._backend.close(self._session.name)

    def _request(
        self,
        frames: Sequence[np.ndarray],
        ages: Sequence[int] | np.ndarray,
        due: Sequence[int],
        infos: Sequence[Mapping[str, Any]],
    ) -> tuple[Request, dict[bytes, np.ndarray | str]]:
        """With the frames and captions that its keys stand for."""
        models = self._session.models
        shared = list(frames) if models.memory_encoder or models.policy_encoder else []
        reads_text = models.bonus_encoder is not None and models.bonus_encoder.use == "text"
        for_bonus = [infos[row]["caption"] if reads_text else frames[row] for row in due]
        keys = [frame_key(frame) for frame in shared]
        bonus_keys = [keys[row] for row in due] if keys and not reads_text else list(map(frame_key, for_bonus))
        request = Request(self._session.name, np.array(ages, dtype=np.int64), keys, bonus_keys, {})
        return request, dict(zip(keys + bonus_keys, shared + for_bonus, strict=True))

    def _embeddings(self, model: ModelSpec | None, keys: Sequence[bytes]) -> list[np.ndarray]:
        return [self._known[model][key] for key in keys]

    def _keep_for_a_restart(self, request: Request) -> None:
        if self._recent.maxlen:
            self._recent.append((self._embeddings(self._session.models.memory_encoder, request.keys), request.steps))
            while len(self._recent) > request.steps.max() + 1:
                self._recent.popleft()

    def _exchange(self, request: Request, frames: dict[bytes, np.ndarray | str]) -> Reply:
        needs = encoder_needs(self._session.models, request.keys, request.bonus_keys)
        if any(
            len(known) * next(iter(known.values())).nbytes > _MAX_KNOWN_BYTES for known in self._known.values() if known
        ):
            self._known.clear()
        for _ in range(_ATTEMPTS):
            try:
                if not self._is_open:
                    self._backend.open(self._session, [(np.stack(rows), steps) for rows, steps in self._recent])
                    self._is_open = True
                unsent = {key: frames[key] for spec in needs for key in needs[spec] if key not in self._known[spec]}
                reply = self._backend.step(replace(request, frames=unsent))
            except (SessionLostError, FramesMissingError) as error:
                self._is_open &= isinstance(error, FramesMissingError)
                self._known.clear()
                cause = error
                continue
            for spec, new in reply.embeddings.items():
                self._known[spec] |= {key: _kept(embedding) for key, embedding in new.items()}
            return reply
        raise RunError(f"the pool failed {_ATTEMPTS} times in a row on one step: {cause}")


def _kept(embedding: np.ndarray) -> np.ndarray:
    """A copy, since a view would pin the whole reply in Ray's object store. A user's bonus must not change it."""
    kept = embedding.copy()
    kept.flags.writeable = False
    return kept
