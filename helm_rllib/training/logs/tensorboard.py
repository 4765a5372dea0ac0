"""TensorBoard events with env steps on the x axis."""

import re
import time
from collections.abc import Iterable
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from helm_rllib.storage.files import writing
from helm_rllib.storage.run_folder import Row

_PREFIX = "events.out.tfevents."


class Events:
    """Written without a background thread, so that a failed write is an error here and not a hang there.

    It starts a new file from `rows` and removes the earlier ones, so a resumed run repeats no step.
    """

    def __init__(self, folder: Path, rows: Iterable[Row]) -> None:
        self._path = folder / f"{_PREFIX}{int(time.time())}.helm_rllib"
        with writing(self._path):
            for old in folder.glob(f"{_PREFIX}*"):
                old.unlink()
        self._append([Event(wall_time=time.time(), file_version="brain.Event:2"), *map(self._event, rows)])

    def add(self, row: Row) -> None:
        self._append([self._event(row)])

    @staticmethod
    def _event(row: Row) -> Event:
        values = [
            Summary.Value(tag=re.sub("^pool_", "pool/", name), simple_value=value)
            for name, value in row.items()
            if value is not None and not isinstance(value, bool) and name != "env_steps"
        ]
        return Event(wall_time=time.time(), step=row["env_steps"], summary=Summary(value=values))

    def _append(self, events: list[Event]) -> None:
        with writing(self._path), self._path.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())
