"""Noticing an env that hangs in this process. A thread looks at the stack now and then, so a step costs nothing."""

import contextlib
import itertools
import logging
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

from helm_rllib.envs.guards import NamingFaults
from helm_rllib.errors import RunError
from helm_rllib.rllib.config import MAX_SAMPLE_SECONDS

REPORT_SECONDS = 120.0
END_SECONDS = MAX_SAMPLE_SECONDS  # as for a remote runner
_LOOKS = 8  # within REPORT_SECONDS
_SIGNAL = signal.SIGVTALRM  # which neither schedulers nor users' own time limits take
_ENV_CALLS = (NamingFaults.step.__code__, NamingFaults.reset.__code__)


class _Hung(BaseException):
    """No `Exception`, so that an env that catches its own errors and tries again cannot swallow it."""


class _Watch(threading.Thread):
    def __init__(self, save: Callable[[], None], can_end: bool) -> None:
        super().__init__(daemon=True)
        self.is_over = threading.Event()
        self.verdict: str | None = None
        self._save = save
        self._can_end = can_end
        self._watched = threading.get_ident()

    def run(self) -> None:
        call, since, is_reported = None, 0.0, False
        while not self.is_over.wait(REPORT_SECONDS / _LOOKS):
            frames = _frames_in_an_env(sys._current_frames()[self._watched])
            if not frames or frames[0] is not call:  # each call has a frame of its own
                call, since, is_reported = next(iter(frames), None), time.monotonic(), False
                continue
            seconds = time.monotonic() - since
            if seconds >= REPORT_SECONDS and not is_reported:
                is_reported = True
                self._report(_where(frames, seconds))
            if seconds >= END_SECONDS and self._can_end:
                self.verdict = f"{_where(frames, seconds)}\nMend the env, and go on with `helm-rllib resume`"
                signal.pthread_kill(self._watched, _SIGNAL)

    def _report(self, where: str) -> None:
        try:
            self._save()
            saving = "The last whole iteration is saved, so the run can be stopped and resumed"
        except RunError as error:
            saving = str(error)
        logging.getLogger("helm_rllib").warning("%s\n%s", where, saving)

    def end_the_call(self, number: int, frame: FrameType | None) -> None:
        if self.verdict and _frames_in_an_env(frame):
            raise _Hung


def _frames_in_an_env(innermost: FrameType | None) -> list[FrameType]:
    """From the call of an env's `step` or `reset` inwards."""
    stack = [frame for frame, _ in traceback.walk_stack(innermost)][::-1]
    return list(itertools.dropwhile(lambda frame: frame.f_code not in _ENV_CALLS, stack))


def _where(frames: list[FrameType], seconds: float) -> str:
    stack = traceback.StackSummary.extract((frame, frame.f_lineno) for frame in frames[1:])
    place = "".join(stack.format()).rstrip()
    return f"the env's {frames[0].f_code.co_name} has not returned for {seconds:.0f} s; it is at\n{place}"


@contextlib.contextmanager
def watching_for_a_hung_env(save: Callable[[], None]) -> Iterator[None]:
    """`save` is called from another thread. Only the main thread takes signals, so in any other a hang is not ended."""
    is_main = threading.current_thread() is threading.main_thread()
    watch = _Watch(save, can_end=is_main)
    with contextlib.ExitStack() as stack:
        if is_main:
            stack.callback(signal.signal, _SIGNAL, signal.signal(_SIGNAL, watch.end_the_call) or signal.SIG_DFL)
        watch.start()
        stack.callback(watch.join)
        stack.callback(watch.is_over.set)
        try:
            yield
        except _Hung:
            raise RunError(watch.verdict) from None
