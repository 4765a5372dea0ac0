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
from ray._common.utils import get_system_memory

from helm_rllib.agent.blueprint import build_server, usable_cpus
from helm_rllib.agent.protocol import Reply, Request
from helm_rllib.agent.serving import FrozenServer
from helm_rllib.config.schema import Pool
from helm_rllib.errors import RunError, UserError
from helm_rllib.pool.metrics import PoolMetrics
from helm_rllib.pool.placement import default_threads

IDLE_SECONDS = 600.0  # after which a session counts as a dead client's
_ACTIVE_SECONDS = 0.25  # a client that was served this recently is worth a short wait
_REPORT_SECONDS = 2.0


@dataclass
class _Waiting:
    request: Request
    answer: asyncio.Future[Reply | Exception]
    arrived: float = field(default_factory=time.monotonic)


class PoolActor:
    """Known errors are returned, not raised, so that they reach the client without Ray's wrapping."""

    def __init__(self, name: str, settings: Pool, device: str, gpu_share: float, sharers: int, clients: int) -> None:
        self._host_bytes = get_system_memory() // sharers
        self._name, self._settings, self._device, self._gpu_share = name, settings, device, gpu_share
        # Ray gives an actor without CPUs one thread, which would leave the node's other cores idle.
        threads = settings.threads or default_threads(usable_cpus(), sharers, clients)
        torch.set_num_threads(threads)
        self._compute = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(threads,))
        self._server: FrozenServer | None = None
        self._queue: list[_Waiting] = []
        self._arrival = asyncio.Event()
        self._last_served: dict[str, float] = {}
        self._wait_seconds, self._started = 0.0, time.monotonic()
        self._loops = [asyncio.create_task(self._serve_batches()), asyncio.create_task(self._keep_house())]

    def __repr__(self) -> str:
        """The dashboard shows this beside the actor."""
        return self._name

    async def call(self, method: str, *arguments: Any) -> Any:
        """`describe`, `align`, `open` or `close` of the server."""
        try:
            return await self._on_server(lambda server: getattr(server, method)(*arguments))
        except (UserError, RunError) as error:
            return error

    async def step(self, request: Request) -> Reply | Exception:
        self._queue.append(waiting := _Waiting(request, asyncio.get_running_loop().create_future()))
        self._arrival.set()
        reply = await waiting.answer
        if isinstance(reply, Exception) and not isinstance(reply, UserError | RunError):
            raise reply
        return reply

    async def counters(self) -> dict[str, float]:
        served: dict[str, float] = await self._on_server(FrozenServer.counters) if self._server else {}
        return {**served, "wait_seconds": self._wait_seconds, "up_seconds": time.monotonic() - self._started}

    async def _on_server(self, work: Callable[[FrozenServer], Any]) -> Any:
        def run() -> Any:
            if self._server is None:
                self._server = build_server(self._device, self._settings, self._host_bytes, self._gpu_share)
            return work(self._server)

        return await asyncio.get_running_loop().run_in_executor(self._compute, run)

    async def _serve_batches(self) -> None:
        while True:
            batch = await self._gather()
            try:
                replies = await self._on_server(functools.partial(self._serve, batch))
            except Exception as error:  # this loop must outlive any batch
                replies = [error] * len(batch)
            for waiting, reply in zip(batch, replies, strict=True):
                self._last_served[waiting.request.session] = time.monotonic()
                if not waiting.answer.done():
                    waiting.answer.set_result(reply)

    def _serve(self, batch: list[_Waiting], server: FrozenServer) -> list[Reply | Exception]:
        self._wait_seconds += sum(time.monotonic() - waiting.arrived for waiting in batch)
        return server.step_all([waiting.request for waiting in batch])

    async def _gather(self) -> list[_Waiting]:
        """Wait for a request, then at most `batch_wait_ms` for the other active clients. A lone client never waits."""
        while not self._queue:
            self._arrival.clear()
            await self._arrival.wait()
        since = time.monotonic() - _ACTIVE_SECONDS
        self._last_served = {name: when for name, when in self._last_served.items() if when > since}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._settings.batch_wait_ms / 1000):
                while self._last_served.keys() - {waiting.request.session for waiting in self._queue}:
                    self._arrival.clear()
                    await self._arrival.wait()
        batch, self._queue = self._queue, []
        return batch

    async def _keep_house(self) -> None:
        metrics = PoolMetrics(self._name)
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            if self._server:
                await self._on_server(lambda server: server.drop_idle(IDLE_SECONDS))
                metrics.export(await self.counters())


RemotePoolActor = ray.remote(num_cpus=0, max_restarts=-1)(PoolActor)
