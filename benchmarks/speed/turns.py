"""Contenders take turns on the same cores, so that a machine whose speed drifts slows them all alike.

Each is a process. It waits for a line, works, answers with its env steps and seconds, and waits again.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import helm_rllib
from benchmarks.peak_memory import PeakMemory


class Turn(NamedTuple):
    steps: int
    seconds: float


class Clock:
    """A contender's end. Anything else that it prints goes to standard error."""

    def __init__(self) -> None:
        self.experiment: Any = helm_rllib.load_experiment(*json.loads(sys.argv[1]))
        self._answers = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)
        self._started, self._spent = time.perf_counter(), 0.0

    def own_seconds(self) -> float:
        """A time that stands still between turns."""
        return self._spent + time.perf_counter() - self._started

    def end_turn(self, steps: int, uncounted_seconds: float = 0.0) -> None:
        """Returns at the next turn, or exits if there is none."""
        print(json.dumps([steps, time.perf_counter() - self._started - uncounted_seconds]), file=self._answers)
        self._spent = self.own_seconds()
        if not sys.stdin.readline():
            sys.exit(0)
        self._started = time.perf_counter()

    def repeat(self, work: Callable[[], int]) -> NoReturn:
        self.end_turn(0)
        while True:
            self.end_turn(work())


class Contender:
    """The referee's end. The first turn, which has no steps, is the start-up."""

    def __init__(self, module: str, experiment: str, settings: Mapping[str, Any], watches_memory: bool = True) -> None:
        self._watches_memory = watches_memory
        started, command = time.perf_counter(), [sys.executable, "-m", module, json.dumps([experiment, settings])]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.pid, self.memory = self._process.pid, PeakMemory(self._process.pid)
        self._answer()
        self.start_seconds = time.perf_counter() - started

    def take(self, turns: int = 1) -> Turn:
        assert self._process.stdin
        taken = []
        for _ in range(turns):
            print(file=self._process.stdin)
            taken.append(self._answer())
        return Turn(sum(turn.steps for turn in taken), sum(turn.seconds for turn in taken))

    def close(self) -> None:
        self._process.communicate()

    def _answer(self) -> Turn:
        assert self._process.stdout
        with self.memory.watching() if self._watches_memory else contextlib.nullcontext():
            if not (line := self._process.stdout.readline()):
                raise RuntimeError(f"a contender ended with code {self._process.wait()}; its error is above")
        return Turn(*json.loads(line))
