"""The Ray actor around a `FrozenServer`. It merges the requests of different clients into one batch."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import ray
import torch

from helm_rllib.config.schema import PoolSettings
from helm_rllib.errors import RunError, UserError
from helm_rllib.launch.ray_internals import node_cpus, node_memory
from helm_rllib.pool.metrics import PoolMetrics
from helm_rllib.pool.pacing import Pacing
from helm_rllib.serving.hosting import build_server
from helm_rllib.serving.protocol import Reply, Request
from helm_rllib.serving.server import FrozenServer

IDLE_SECONDS = 600.0  # after which a session counts as a dead client's
_REPORT_SECONDS = 2.0


@dataclass
class _Waiting:
    request: Request
    answer: asyncio.Future[Reply | Exception]
    arrived: float = field(default_factory=time.monotonic)


def _use_threads(threads: int) -> None:
    """Ray gives an actor without CPUs one thread, which would leave the node's other cores idle."""
    if threads != torch.get_num_threads():
        torch.set_num_threads(threads)


class PoolActor:
    """Known errors are returned, not raised, so that they reach the client without Ray's wrapping."""

    def __init__(self, name: str, settings: PoolSettings, device: str, gpu_share: float, sharers: int) -> None:
        self._host_bytes = node_memory() // sharers
        self._name, self._settings, self._device, self._gpu_share = name, settings, device, gpu_share
        wait = None if settings.batch_wait_ms is None else settings.batch_wait_ms / 1000
        self._pacing = Pacing(node_cpus() // sharers, wait, settings.threads)
        self._compute = ThreadPoolExecutor(1)
        self._server: FrozenServer | None = None
        self._queue: list[_Waiting] = []
        self._arrival = asyncio.Event()
        self._wait_seconds, self._started = 0.0, time.monotonic()
        self._loops = [asyncio.create_task(self._serve_batches()), asyncio.create_task(self._keep_house())]

    def __repr__(self) -> str:
        """The dashboard shows this beside the actor."""
        return self._name

    async def call(self, method: str, *arguments: Any) -> Any:
        """`settled`, `describe`, `align`, `open` or `close` of the server."""
        if method == "close":
            self._pacing.forget(*arguments)
        try:
            return await self._on_server(lambda server: getattr(server, method)(*arguments))
        except (UserError, RunError) as error:
            return error

    async def step(self, request: Request) -> Reply | Exception:
        self._queue.append(waiting := _Waiting(request, asyncio.get_running_loop().create_future()))
        self._pacing.arrived(request.session, waiting.arrived)
        self._arrival.set()
        reply = await waiting.answer
        if isinstance(reply, Exception) and not isinstance(reply, UserError | RunError):
            raise reply
        return reply

    async def counters(self) -> dict[str, float]:
        served: dict[str, float] = await self._on_server(FrozenServer.counters) if self._server else {}
        return {**served, "wait_seconds": self._wait_seconds, "up_seconds": time.monotonic() - self._started}

    async def _on_server(self, work: Callable[[FrozenServer], Any]) -> Any:
        threads = self._pacing.threads((), time.monotonic())

        def run() -> Any:
            if self._server is None:
                _use_threads(threads)
                self._server = build_server(self._device, self._settings, self._host_bytes, self._gpu_share)
            return work(self._server)

        return await asyncio.get_running_loop().run_in_executor(self._compute, run)

    async def _serve_batches(self) -> None:
        while True:
            batch = await self._gather()
            clients = {waiting.request.session for waiting in batch}
            serve = functools.partial(self._serve, batch, self._pacing.threads(clients, time.monotonic()))
            try:
                started, replies = await self._on_server(serve)
            except Exception as error:  # this loop must outlive any batch
                started, replies = time.monotonic(), [error] * len(batch)
            self._pacing.served(clients, started, time.monotonic())
            for waiting, reply in zip(batch, replies, strict=True):
                if not waiting.answer.done():
                    waiting.answer.set_result(reply)

    def _serve(self, batch: list[_Waiting], threads: int, server: FrozenServer) -> tuple[float, list[Any]]:
        """With when it began, which may be long after it was asked for, if a model was loading."""
        started = time.monotonic()
        self._wait_seconds += sum(started - waiting.arrived for waiting in batch)
        _use_threads(threads)
        return started, server.step_all([waiting.request for waiting in batch])

    async def _gather(self) -> list[_Waiting]:
        """Wait for a request, then briefly for the other clients that are expected. A lone client never waits."""
        while not self._queue:
            self._arrival.clear()
            await self._arrival.wait()
        expected = self._pacing.expected(time.monotonic())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._pacing.wait):
                while expected - {waiting.request.session for waiting in self._queue}:
                    self._arrival.clear()
                    await self._arrival.wait()
        batch, self._queue = self._queue, []
        return batch

    async def _keep_house(self) -> None:
        metrics = PoolMetrics(self._name)
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            self._pacing.keep_only(since=time.monotonic() - IDLE_SECONDS)
            if self._server:
                await self._on_server(lambda server: server.drop_idle(IDLE_SECONDS))
                metrics.export(await self.counters())


RemotePoolActor = ray.remote(num_cpus=0, max_restarts=-1)(PoolActor)
