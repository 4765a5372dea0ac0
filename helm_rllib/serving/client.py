"""The client of a frozen server: one call per vector step, and recovery if the server forgets."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from helm_rllib.errors import RunError
from helm_rllib.frozen.embedding_cache import frame_key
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
    history: np.ndarray | None  # [B, D]
    bonus_embeddings: list[np.ndarray | None]  # per env; None where none was asked for


class FrozenClient:
    """It keeps the embeddings that it has been sent, so a repeated frame travels as its key alone.

    `reach` is how many of the newest steps can affect a history; that many are kept for a replay.
    """

    def __init__(self, backend: Backend, session: Session, reach: int) -> None:
        self._backend, self._session = backend, session
        self._is_open = False
        self._recent: deque[tuple[list[np.ndarray], np.ndarray]] = deque(
            maxlen=reach if backend.can_lose_sessions else 0
        )
        self._known: dict[ModelSpec | None, dict[bytes, np.ndarray]] = defaultdict(dict)

    def step(
        self,
        frames: Sequence[np.ndarray],
        steps: Sequence[int],
        bonus_rows: Sequence[int] = (),
        captions: Sequence[str] | None = None,
    ) -> FrozenOutputs:
        """`steps` is each env's step number within its episode; 0 starts a new history.

        The bonus gets the embeddings of `bonus_rows`: of their captions if there are any, or else of their frames.
        """
        models = self._session.models
        needs_frames = captions is None or models.memory_encoder
        keys = [frame_key(frame) for frame in frames] if needs_frames else []
        inputs: dict[bytes, np.ndarray | str] = dict(zip(keys, frames, strict=False))
        wanted = {row: keys[row] if captions is None else frame_key(captions[row]) for row in bonus_rows}
        if captions is not None:
            inputs |= {key: captions[row] for row, key in wanted.items()}
        request = Request(self._session.name, np.array(steps, dtype=np.int64), keys, list(wanted.values()), {})
        is_known = not needs_frames and inputs.keys() <= self._known[models.bonus_encoder].keys()
        reply = Reply(None, {}) if is_known else self._exchange(request, inputs)
        if reply.history is not None and self._recent.maxlen:
            self._recent.append(([self._known[models.memory_encoder][key] for key in keys], request.steps))
            while len(self._recent) > max(steps) + 1:
                self._recent.popleft()
        known = self._known[models.bonus_encoder]
        embeddings = [known[wanted[row]] if row in wanted else None for row in range(len(steps))]
        return FrozenOutputs(None if reply.history is None else reply.history.copy(), embeddings)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._backend.close(self._session.name)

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
                # Copies, since a view would pin the whole reply in Ray's object store.
                self._known[spec] |= {key: embedding.copy() for key, embedding in new.items()}
            return reply
        raise RunError(f"the pool failed {_ATTEMPTS} times in a row on one step: {cause}")
