"""What the networks that are fitted before training share: a random walk, and a show of progress."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from rich.progress import track

from helm_rllib.envs.task import Task

_LINES = 10  # of progress, for each stage

Announce = Callable[[str], object]
Act = Callable[[Any, int, np.random.Generator], Any]  # from an observation and its step number
_Item = TypeVar("_Item")


def with_progress(items: Sequence[_Item], title: str, announce: Announce) -> Iterator[_Item]:
    """A bar on a terminal, and plain lines in a pipe."""
    if sys.stdout.isatty():
        yield from track(items, title, transient=True)
        return
    for done, item in enumerate(items, start=1):
        yield item
        if done * _LINES // len(items) > (done - 1) * _LINES // len(items):
            announce(f"{title}: {done / len(items):.0%}")


def holding(task: Task, longest: int) -> Act:
    """A random policy that holds each action for a while, and so gets further than one that does not."""
    held: list[Any] = []

    def act(_: Any, age: int, generator: np.random.Generator) -> Any:
        if not held or not age:
            held[:] = [task.random_action(generator)] * int(generator.integers(1, longest + 1))
        return held.pop()

    return act
