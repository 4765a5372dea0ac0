"""Sharing the cores with other programs.

torch's threads spin while they wait for each other, so one that lacks a core stalls the rest. Taking threads away would
cure that, but a gradient's rounding depends on their number, and a seeded run would no longer repeat. So on a busy
machine they all stay, sleep while they wait, and take turns on the cores that are free.
"""

import contextlib
import functools
import math
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

_JUDGED_SECONDS = 0.25  # of work at a time; the system counts idle time in hundredths of a second
# A core counts as free while other programs use less of it than this. Up to there, sharing it beats leaving it.
_SLACK = 0.4
_SPLIT_AMONG_THREADS = 2**17  # numbers in a tensor


def usable_cpus() -> int:
    """The CPUs of this process's affinity, which a scheduler such as SLURM may have narrowed."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if count == before:  # setting it would empty oneDNN's cache
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class FreeCores:
    """How many cores other programs have left while this process worked.

    Only its own stretches of work count, since a learner and its pool take turns on the same cores.
    """

    def __init__(self) -> None:
        self.count: int | None = None  # None until it has been measured
        self.idlest: list[int] = []
        self._idle_seconds: dict[int, float] = defaultdict(float)
        self._seconds = self._own_seconds = 0.0

    def add(self, seconds: float, own_seconds: float, idle_seconds: dict[int, float]) -> None:
        """A stretch's length, the processor time that this process got in it, and each core's idle time."""
        self._seconds += seconds
        self._own_seconds += own_seconds
        for core, idle in idle_seconds.items():
            self._idle_seconds[core] += idle
        if self._seconds >= _JUDGED_SECONDS:
            ours = self._own_seconds + sum(self._idle_seconds.values())
            self.count = max(1, int(ours / self._seconds + _SLACK))
            self.idlest = sorted(self._idle_seconds, key=self._idle_seconds.__getitem__, reverse=True)
            self._idle_seconds.clear()
            self._seconds = self._own_seconds = 0.0

    @contextlib.contextmanager
    def measuring(self, cores: set[int]) -> Iterator[None]:
        before = psutil.cpu_times(percpu=True)
        started = time.monotonic()
        used = time.process_time()
        yield
        after = psutil.cpu_times(percpu=True)
        idle = {core: after[core].idle - before[core].idle for core in cores}
        self.add(time.monotonic() - started, time.process_time() - used, idle)


class _Spinning:
    """GNU OpenMP reads its wait policy only as it loads, which may be long before we run.

    But it stops spinning while it has more threads than there are CPUs (see GOMP_SPINCOUNT in its manual). So spare
    threads, each with a sleeping team of its own, are a switch. `python -m benchmarks.busy_machine` shows its effect.
    """

    def __init__(self) -> None:
        self._release: threading.Event | None = None

    def stop(self, cpus: int) -> None:
        if self._release is None:
            self._release = threading.Event()
            teams = math.ceil(cpus / (torch.get_num_threads() - 1))
            formed = threading.Barrier(teams + 1)
            for _ in range(teams):
                threading.Thread(target=self._hold_a_team, args=(formed, self._release), daemon=True).start()
            formed.wait()

    def allow(self) -> None:
        if self._release is not None:
            self._release.set()
            self._release = None

    @staticmethod
    def _hold_a_team(formed: threading.Barrier, release: threading.Event) -> None:
        torch.ones(_SPLIT_AMONG_THREADS)
        formed.wait()
        release.wait()


@contextlib.contextmanager
def _confined_to(cores: set[int]) -> Iterator[None]:
    """All of this process's threads. One that starts meanwhile is released too."""

    def threads() -> Iterator[int]:
        return map(int, os.listdir("/proc/self/task"))

    usual = os.sched_getaffinity(0)
    before = {}
    try:
        for thread in threads():
            with contextlib.suppress(ProcessLookupError):
                before[thread] = os.sched_getaffinity(thread)
                os.sched_setaffinity(thread, cores)
        yield
    finally:
        for thread in threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, before.get(thread, usual))


@functools.cache
def _is_ours_to_manage() -> bool:
    """A user's own wait policy stands. torch's builds for Linux have GNU OpenMP; another would go on spinning."""
    if sys.platform != "linux" or os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}:
        return False
    libraries = Path("/proc/self/maps").read_bytes()
    return b"libgomp" in libraries and b"libiomp" not in libraries and b"libomp" not in libraries


_FREE = FreeCores()
_SPINNING = _Spinning()
_AT_WORK = threading.Lock()


@contextlib.contextmanager
def sharing_cores() -> Iterator[None]:
    """Wrap a stretch of torch's work in it. It changes no result, and nothing at all on an idle machine."""
    if torch.get_num_threads() == 1 or not _is_ours_to_manage() or not _AT_WORK.acquire(blocking=False):
        yield
        return
    with contextlib.ExitStack() as stack:
        stack.callback(_AT_WORK.release)
        cores = os.sched_getaffinity(0)
        if _FREE.count is not None and _FREE.count >= min(torch.get_num_threads(), len(cores)):
            _SPINNING.allow()
        else:
            _SPINNING.stop(len(cores))
            if _FREE.count is not None:
                nearest = dict.fromkeys([psutil.Process().cpu_num(), *_FREE.idlest])
                stack.enter_context(_confined_to(set(list(nearest)[: _FREE.count])))
        with _FREE.measuring(cores):
            yield
