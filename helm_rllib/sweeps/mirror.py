"""For a trial that cannot see `--out`: it writes a scratch folder, which is copied through the driver's node."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from helm_rllib.errors import RunError, UserError
from helm_rllib.storage.files import writing
from helm_rllib.storage.run_folder import LOCK_FILE, locked
from helm_rllib.sweeps.store import Store

_NAME = "sweep:files"


class StoreActor:
    def __init__(self, location: str) -> None:
        self._store = Store(location)
        self._locks: dict[str, contextlib.ExitStack] = {}

    def __repr__(self) -> str:
        return _NAME

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self if method in ("claim", "release") else self._store, method)(*arguments)
        except (UserError, RunError) as error:
            return error

    def claim(self, trial: str) -> None:
        """Hold the run's lock on behalf of a trial that cannot reach it."""
        if self._store.folder and trial not in self._locks:
            stack = contextlib.ExitStack()
            stack.enter_context(locked(self._store.folder / trial))
            self._locks[trial] = stack

    def release(self, trial: str) -> None:
        self._locks.pop(trial, contextlib.ExitStack()).close()


def start_store_actor(store: Store, name: str) -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"name": name, "num_cpus": 0, "scheduling_strategy": here, "max_restarts": -1, "max_task_retries": 3}
    return ray.remote(StoreActor).options(**options).remote(store.location)


def ask_store(actor_name: str, method: str, *arguments: Any) -> Any:
    answer = ray.get(ray.get_actor(actor_name).call.remote(method, *arguments))
    if isinstance(answer, Exception):
        raise answer
    return answer


class Mirror:
    """`ask(method, *arguments)` calls a method of the `Store`."""

    def __init__(self, ask: Callable[..., Any], trial: str, scratch: Path) -> None:
        self._ask, self._trial, self._scratch = ask, trial, scratch
        self._copied: dict[Path, tuple[int, int]] = {}

    def pull(self) -> None:
        self._scratch.mkdir()
        for name in self._ask("names", self._trial):
            path = self._scratch / name.removeprefix(f"{self._trial}/")
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._ask("read", name))
        self._copied = self._files()

    def push(self) -> None:
        """In an order that leaves a run to resume at any moment.

        A checkpoint needs its rows and the models in `run.json` before it, and a final status needs its checkpoint.
        """
        files = self._files()
        changed = [path for path, stamp in files.items() if self._copied.get(path) != stamp]
        if (record := self._scratch / "run.json") in changed:
            self._ask("write", self._name(self._scratch / "config.yaml"), (self._scratch / "config.yaml").read_bytes())
            self._ask(
                "write",
                self._name(record),
                json.dumps(json.loads(record.read_bytes()) | {"status": "running"}).encode(),
            )
        for path in sorted(changed, key=lambda path: (path == record, path.suffix == ".safetensors", path)):
            self._ask("write", self._name(path), path.read_bytes())
        for path in self._copied.keys() - files.keys():
            self._ask("delete", self._name(path))
        self._copied = files

    def _name(self, path: Path) -> str:
        return f"{self._trial}/{path.relative_to(self._scratch).as_posix()}"

    def _files(self) -> dict[Path, tuple[int, int]]:
        paths = (path for path in self._scratch.rglob("*") if path.is_file() and path.name != LOCK_FILE)
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths}
