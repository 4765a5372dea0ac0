"""The `Backend` that talks to one replica of the pool."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray

from helm_rllib.errors import RunError
from helm_rllib.pool.turns import pass_turn
from helm_rllib.serving.protocol import (
    ModelInfo,
    Models,
    PoolFullError,
    RecentInputs,
    Reply,
    Request,
    Session,
    SessionLostError,
)

RESTART_SECONDS = 300.0  # how long a replica may take to come back, perhaps on another node
FULL_SECONDS = 1800.0  # how long a client waits for room
_TIDY_SECONDS = 10.0


@dataclass(frozen=True)
class PoolAddress:
    """Names, not handles, so that it can be pickled anywhere."""

    namespace: str
    replicas: tuple[str, ...]

    def connect(self, client: int) -> "PoolClient":
        """Clients are dealt to the replicas in turn, and a client's histories stay with its replica."""
        return PoolClient(self.namespace, self.replicas[client % len(self.replicas)])

    def close(self, prefix: str) -> None:
        for client in range(len(self.replicas)):
            self.connect(client).close(prefix)

    def counters(self) -> dict[str, float]:
        """The sums over the replicas that answer."""
        totals: Counter[str] = Counter()
        for client in range(len(self.replicas)):
            totals.update(self.connect(client).counters())
        return dict(totals)


class PoolClient:
    can_lose_sessions = True

    def __init__(self, namespace: str, name: str) -> None:
        self._namespace, self._name = namespace, name
        self._handle: Any = None

    def settled(self, models: Models) -> Models:
        chosen: Models = self._when_there_is_room("settled", models)
        return chosen

    def describe(self, models: Models, envs: int) -> dict[str, ModelInfo]:
        infos: dict[str, ModelInfo] = self._when_there_is_room("describe", models, envs)
        return infos

    def align(self, models: Models, mapping: str) -> np.ndarray:
        return np.array(self._when_there_is_room("align", models, mapping))

    def open(self, session: Session, replay: RecentInputs) -> None:
        self._when_there_is_room("open", session, replay)

    def step(self, request: Request) -> Reply:
        reply: Reply = self._ask(lambda actor: actor.step.remote(request))
        return reply

    def close(self, prefix: str) -> None:
        # A replica that is down has no sessions, and a busy one will get to this call.
        with contextlib.suppress(ValueError, ray.exceptions.RayError):
            ray.get(self._actor().call.remote("close", prefix), timeout=_TIDY_SECONDS)

    def counters(self) -> dict[str, float]:
        with contextlib.suppress(ValueError, ray.exceptions.RayError):
            return dict(ray.get(self._actor().counters.remote(), timeout=_TIDY_SECONDS))
        return {}

    def _actor(self) -> Any:
        if self._handle is None:
            self._handle = ray.get_actor(self._name, self._namespace)
        return self._handle

    def _when_there_is_room(self, method: str, *arguments: Any) -> Any:
        deadline, losses, has_warned = time.monotonic() + FULL_SECONDS, 0, False
        while True:
            try:
                return self._ask(lambda actor: actor.call.remote(method, *arguments))
            except SessionLostError as error:
                if (losses := losses + 1) == 3:
                    raise RunError(f"{error}, three times while it loaded; it may be out of memory") from error
            except PoolFullError as error:
                if time.monotonic() > deadline:
                    raise
                if not has_warned:
                    logging.getLogger("helm_rllib").warning("waiting, since %s", error)
                has_warned = True
                time.sleep(1)

    def _ask(self, send: Callable[[Any], Any]) -> Any:
        try:
            asked = send(self._actor())
            pass_turn()
            answer = ray.get(asked)
        except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError) as error:
            self._wait_for_restart()
            raise SessionLostError(f"{self._name} restarted") from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _wait_for_restart(self) -> None:
        deadline = time.monotonic() + RESTART_SECONDS
        while time.monotonic() < deadline:
            try:
                ray.get(self._actor().counters.remote(), timeout=_TIDY_SECONDS)
                return
            except ray.exceptions.ActorDiedError as error:
                raise RunError(f"{self._name} has ended for good: {str(error).strip().splitlines()[-1]}") from error
            except (ray.exceptions.RayActorError, ray.exceptions.GetTimeoutError):
                time.sleep(0.2)
        raise RunError(
            f"{self._name} did not come back within {RESTART_SECONDS:.0f} s; is a node with its resources up?"
        )
