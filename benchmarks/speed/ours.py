"""The whole of `train` as a contender: a turn is an iteration, with its logging and checkpoint."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import helm_rllib
from benchmarks.speed.turns import Clock


def main(clock: Clock) -> None:
    from helm_rllib.training import run

    loop = run._loop

    def in_turns(*arguments: Any) -> Iterator[Any]:
        done = 0
        clock.end_turn(0)
        with contextlib.closing(loop(*arguments)) as rows:  # type: ignore[type-var]
            for row in rows:
                yield row
                clock.end_turn(row["env_steps"] - done)
                done = row["env_steps"]

    own_time = SimpleNamespace(monotonic=clock.own_seconds)  # so that checkpoints come as often as in a real run
    with tempfile.TemporaryDirectory() as folder, mock.patch.multiple(run, _loop=in_turns, time=own_time):
        helm_rllib.train(clock.experiment, out=Path(folder) / "run")


if __name__ == "__main__":
    main(Clock())
