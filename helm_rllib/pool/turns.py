"""Jobs that take turns in one thread: one works while another waits for the pool.

Threads would draw torch's random numbers in a different order each time, and OpenGL is bound to its thread.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")


class _Job(greenlet):
    pass


def take_turns(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Each runs until it calls `pass_turn` or ends, and then the next does. The first error ends them all."""
    turns = [_Job(job) for job in jobs]
    results: dict[_Job, T] = {}
    try:
        while unfinished := [turn for turn in turns if not turn.dead]:
            for turn in unfinished:
                results[turn] = turn.switch()
    finally:
        for turn in turns:
            turn.throw()
    return [results[turn] for turn in turns]


def pass_turn() -> None:
    """Outside `take_turns` it does nothing."""
    if isinstance(job := getcurrent(), _Job) and job.parent is not None:
        job.parent.switch()
