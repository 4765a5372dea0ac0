"""Borrowing the process's signal handlers and log handlers for the length of a run."""

import contextlib
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from helm_rllib.launch.ray_internals import raylet_messages_to
from helm_rllib.storage.files import writing


@contextlib.contextmanager
def handling_stops(handler: Callable[[int, Any], None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)


@contextlib.contextmanager
def children_deaf_to_sigterm() -> Iterator[None]:
    """A scheduler sends SIGTERM to all of a job's processes. If the raylet went, Ray would end this one unsaved."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def hear_sigterm() -> None:
    """For a worker that makes envs, which may start programs of their own and must be able to end them."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


def interrupt_once() -> contextlib.AbstractContextManager[None]:
    """The first Ctrl-C or SIGTERM raises KeyboardInterrupt; later ones cannot break off the saving and tidying."""
    has_fired = False

    def handle(number: int, frame: Any) -> None:
        nonlocal has_fired
        if not has_fired:
            has_fired = True
            raise KeyboardInterrupt

    return handling_stops(handle)


@contextlib.contextmanager
def _native_stderr_to(file: IO[str]) -> Iterator[None]:
    """Ray's C++ core writes straight to descriptor 2. What Python code prints to `sys.stderr` still shows."""
    with contextlib.ExitStack() as stack:
        terminal = stack.enter_context(open(os.dup(2), "w", buffering=1, errors="backslashreplace"))
        stack.callback(os.dup2, terminal.fileno(), 2)
        os.dup2(file.fileno(), 2)
        if sys.stderr is sys.__stderr__:
            stack.enter_context(contextlib.redirect_stderr(terminal))
        yield


@contextlib.contextmanager
def noise_to(path: Path, *also: str) -> Iterator[None]:
    """Send Ray's log records and all Python warnings to a file. Ray must have been imported, as that adds handlers."""
    with writing(path):
        path.parent.mkdir(exist_ok=True)
        file = path.open("a", encoding="utf-8")
    handler = logging.StreamHandler(file)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    loggers = [logging.getLogger(name) for name in (*also, "ray", "ray.rllib", "ray.tune", "ray.data", "py.warnings")]
    saved = [(logger.handlers, logger.propagate) for logger in loggers]
    try:
        for logger in loggers:
            logger.handlers, logger.propagate = [handler], False
        from_raylet = raylet_messages_to(lambda lines: loggers[0].warning("%s", lines))
        with warnings.catch_warnings(), _native_stderr_to(file), from_raylet:
            warnings.showwarning = lambda *parts, **_: loggers[-1].warning("%s", warnings.formatwarning(*parts[:4]))
            yield
    finally:
        for logger, (handlers, propagate) in zip(loggers, saved, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
        with contextlib.suppress(OSError):
            file.close()
