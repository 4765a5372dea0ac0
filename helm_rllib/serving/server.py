"""The server of frozen models. The same object runs in a pool actor and in-process."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from helm_rllib.cores import sharing_cores
from helm_rllib.errors import RunError, UserError
from helm_rllib.frozen.devices import native_precision
from helm_rllib.memory.history import History, advance
from helm_rllib.serving.model_store import ModelStore
from helm_rllib.serving.protocol import (
    FramesMissingError,
    ModelInfo,
    Models,
    ModelSpec,
    PoolFullError,
    RecentInputs,
    Reply,
    Request,
    Session,
    SessionLostError,
    encoder_needs,
)

# A dropped session loses nothing, since its client replays it. So when room is short, a brief pause is enough.
IDLE_SECONDS_WHEN_FULL = 60.0
# Of the memory limit, and on top of it, as activations are: the default limit leaves four times as much of a GPU free.
_STAGE_SHARE = 1 / 16

_Embedded = dict[ModelSpec | None, dict[bytes, np.ndarray]]


@dataclass
class _OpenSession:
    models: Models
    history: History | None
    size: int
    last_used: float = field(default_factory=time.monotonic)


class FrozenServer:
    """Holds at most `memory_limit` bytes of models, embedding caches and key/value caches. Not thread-safe."""

    def __init__(self, device: torch.device, memory_limit: int, cache_bytes: int) -> None:
        self._device = device
        self._memory_limit = memory_limit
        self.store = ModelStore(device, cache_bytes, int(_STAGE_SHARE * memory_limit), self._make_room)
        self._sessions: dict[str, _OpenSession] = {}
        self._loading: set[ModelSpec] = set()
        self._totals: Counter[str] = Counter()
        self._busy_seconds = 0.0

    def settled(self, models: Models) -> Models:
        """With this device's choice for each precision that is `auto`. It loads nothing."""
        return models.with_precisions(lambda _, spec: native_precision(self._device, spec.use == "language"))

    def describe(self, models: Models, envs: int) -> dict[str, ModelInfo]:
        """Load the models, and check that `envs` histories would fit if no other client were here."""
        self._load(models, envs)
        return {role: self.store.info(spec) for role, spec in models}

    def align(self, models: Models, mapping: str) -> np.ndarray:
        """The map from the alignment encoder's space to the language model's."""
        assert models.alignment_encoder and models.language_model
        self._load(models, envs=0)
        return self.store.alignment(models.alignment_encoder, models.language_model, mapping)

    def open(self, session: Session, replay: RecentInputs) -> None:
        self._sessions.pop(session.name, None)
        models, history = session.models, None
        size = self._load(models, session.envs)
        attends = models.language_model if "inverse_temperature" in session.statistics else None
        tokens = self.store.tokens(attends) if attends else None
        size += sum(array.nbytes for array in session.statistics.values())
        self._make_room(size, f"the histories of {session.envs} envs")
        if models.language_model:
            statistics = {name: torch.tensor(array) for name, array in session.statistics.items()}
            model = self.store.language_model(models.language_model)
            history = History(model, statistics, session.envs, models.length, tokens)
            for embeddings, steps in replay:
                advance([history], [torch.tensor(embeddings)], [torch.tensor(steps)])
        # Every reply names its encoders, and must not carry a student's weights.
        self._sessions[session.name] = _OpenSession(
            models.mapped(lambda _, spec: replace(spec, weights=None)), history, size
        )

    def close(self, prefix: str) -> None:
        self._sessions = {name: each for name, each in self._sessions.items() if not name.startswith(prefix)}

    def drop_idle(self, seconds: float) -> None:
        since = time.monotonic() - seconds
        self._sessions = {name: each for name, each in self._sessions.items() if each.last_used >= since}

    def step_all(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        """Serve the requests as one batch. A request's failure is its own reply, and harms no other."""
        started = time.perf_counter()
        try:
            return list(self._serve(requests))
        except Exception as error:
            if len(requests) == 1:
                return [error]
        finally:
            self._busy_seconds += time.perf_counter() - started
        return [self.step_all([request])[0] for request in requests]  # repeating a step changes nothing

    def counters(self) -> dict[str, float]:
        """Totals since the start, then the present state."""
        histories = [each.history for each in self._sessions.values() if each.history]
        return {
            **{name: self._totals[name] for name in ("batches", "requests", "rows", "lookups", "encoded")},
            "busy_seconds": self._busy_seconds,
            "sessions": len(self._sessions),
            "slots": sum(history.cache.rows for history in histories),
            "models": len(self.store),
            "bytes": self._used(),
        }

    @sharing_cores()
    def _serve(self, requests: Sequence[Request]) -> list[Reply]:
        if lost := [request.session for request in requests if request.session not in self._sessions]:
            raise SessionLostError(f"the pool has no session {lost[0]}")
        sessions = [self._sessions[request.session] for request in requests]
        needs = [encoder_needs(each.models, r.keys, r.bonus_keys) for each, r in zip(sessions, requests, strict=True)]
        embedded = self._embed(needs, {key: frame for request in requests for key, frame in request.frames.items()})

        models = {each.history.model for each in sessions if each.history}
        before = sum(model.passes for model in models)
        histories = self._advance(sessions, requests, embedded)
        batches = max(1, sum(model.passes for model in models) - before)  # what was computed together, not gathered
        self._totals.update(batches=batches, requests=len(requests), rows=sum(len(each.steps) for each in requests))
        replies = []
        for index, (session, request, need) in enumerate(zip(sessions, requests, needs, strict=True)):
            session.last_used = time.monotonic()
            new = {spec: {key: embedded[spec][key] for key in need[spec] if key in request.frames} for spec in need}
            replies.append(Reply(histories.get(index), new))
        return replies

    def _embed(self, needs: Sequence[dict[ModelSpec, list[bytes]]], frames: dict[bytes, np.ndarray | str]) -> _Embedded:
        embedded: _Embedded = {}
        for spec in {spec for need in needs for spec in need}:
            cache = self.store.encoder(spec)
            keys = [key for need in needs for key in need.get(spec, ())]
            if not all(key in frames or key in cache for key in keys):
                raise FramesMissingError("a frame has left the embedding cache")
            before = cache.encoded
            embedded[spec] = cache.embed(keys, frames)
            self._totals.update(lookups=len(keys), encoded=cache.encoded - before)
        return embedded

    @staticmethod
    def _advance(
        sessions: Sequence[_OpenSession], requests: Sequence[Request], embedded: _Embedded
    ) -> dict[int, np.ndarray]:
        """The history for each request that has one, with one batch per language model."""
        groups: dict[ModelSpec | None, dict[int, History]] = defaultdict(dict)
        for index, session in enumerate(sessions):
            if session.history:
                groups[session.models.language_model][index] = session.history
        results: dict[int, np.ndarray] = {}
        for group in groups.values():
            rows = ([embedded[sessions[i].models.memory_encoder][key] for key in requests[i].keys] for i in group)
            inputs = [torch.from_numpy(np.stack(each)) for each in rows]
            outputs = advance(list(group.values()), inputs, [torch.tensor(requests[i].steps) for i in group])
            results |= {index: output.cpu().numpy() for index, output in zip(group, outputs, strict=True)}
        if not all(np.isfinite(history).all() for history in results.values()):
            raise RunError("the language model gave a value that is not finite; raise precision.language_model")
        return results

    @sharing_cores()
    def _load(self, models: Models, envs: int) -> int:
        """Load what is missing, and give the bytes that the histories need."""
        self._loading, size = {spec for _, spec in models}, 0
        for spec in (models.memory_encoder, models.policy_encoder, models.bonus_encoder, models.alignment_encoder):
            if spec:
                self.store.encoder(spec)
        if models.language_model:
            model = self.store.language_model(models.language_model)
            if model.max_length is not None and models.length > model.max_length:
                raise UserError(
                    f"memory.length is {models.length}, but {models.language_model.name} allows at most "
                    f"{model.max_length}, half of its positions"
                )
            size = model.cache_bytes(envs, models.length)
        self._require_possible(size, f"the histories of {envs} envs")
        return size

    def _used(self) -> int:
        return self.store.size() + sum(session.size for session in self._sessions.values())

    def _require_possible(self, size: int, what: str) -> None:
        if (own := self.store.size(self._loading)) + size > self._memory_limit:
            raise UserError(
                f"{what} ({size / 1e9:.3g} GB) and the run's loaded models ({own / 1e9:.3g} GB) exceed the pool's "
                f"{self._memory_limit / 1e9:.3g} GB; raise resources.pool.memory_gb or replicas, or lower "
                "memory.length or the number of envs"
            )

    def _make_room(self, size: int, what: str) -> None:
        self._require_possible(size, what)
        if self._used() + size > self._memory_limit:
            self.drop_idle(IDLE_SECONDS_WHEN_FULL)
            self.store.keep_only(self._loading | {spec for each in self._sessions.values() for _, spec in each.models})
        if self._used() + size > self._memory_limit:
            raise PoolFullError(
                f"the pool has no room for {what} ({size / 1e9:.3g} GB), since {self._used() / 1e9:.3g} of its "
                f"{self._memory_limit / 1e9:.3g} GB are in use; raise resources.pool.memory_gb or replicas, or run "
                "fewer trials at once"
            )


class InProcess:
    """The `Backend` of a server that has this process to itself."""

    can_lose_sessions = False

    def __init__(self, server: FrozenServer) -> None:
        self.describe, self.align, self.open, self.close = server.describe, server.align, server.open, server.close
        self.settled = server.settled
        self._server, self.store, self._started = server, server.store, time.monotonic()

    def step(self, request: Request) -> Reply:
        [reply] = self._server.step_all([request])
        if isinstance(reply, Exception):
            raise reply
        return reply

    def counters(self) -> dict[str, float]:
        return {**self._server.counters(), "wait_seconds": 0.0, "up_seconds": time.monotonic() - self._started}
