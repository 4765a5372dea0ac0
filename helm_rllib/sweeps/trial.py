"""A trial: an ordinary run, which Tune advances an iteration at a time."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune

from helm_rllib.config.values import canonical
from helm_rllib.errors import RunError, UserError
from helm_rllib.launch.process import noise_to
from helm_rllib.rllib.context import RunContext
from helm_rllib.storage.checkpoints import list_checkpoints
from helm_rllib.storage.run_folder import DONE, Row, RunFolder, locked
from helm_rllib.sweeps.mirror import Mirror, ask_store
from helm_rllib.training.run import describe_error, training_rows

_LOCK_SECONDS = 60.0  # the process of an earlier attempt may take a moment to die with its node


@dataclass(frozen=True)
class Destination:
    """A node shares the driver's disk if it finds `marker`, whose name is new in each attempt, in `folder`."""

    folder: Path | None
    marker: str
    store_actor: str


class TrialActor(tune.Trainable):
    """It goes on from the run folder's own checkpoints, so Tune's are never needed.

    A run's own error is reported as a result, since trying again would fail again. Tune starts a trial anew only
    when its process or node is lost.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(config["bundles"])

    def setup(self, config: dict[str, Any], contexts: Mapping[str, RunContext], destination: Destination) -> None:
        os.chdir(os.environ.get("TUNE_ORIG_WORKING_DIR", "."))  # an env's relative paths mean the user's folder
        self._name: str = config["trial"]
        self._rows = _trial_rows(self._name, contexts[self._name], destination)

    def __repr__(self) -> str:
        """The dashboard shows this beside the actor."""
        return f"trial:{getattr(self, '_name', '')}"

    def step(self) -> dict[str, Any]:
        try:
            return dict(next(self._rows))
        except StopIteration:
            return {"done": True, "ending": "finished"}
        except Exception as error:
            return {"done": True, "ending": "failed", "cause": describe_error(error)}

    def cleanup(self) -> None:
        self._rows.close()


def _trial_rows(name: str, context: RunContext, destination: Destination) -> Generator[Row, None, None]:
    with _run_folder(name, destination) as (folder, publish):
        if not folder.exists():
            folder.create(context.spec.experiment, plug_ins=context.spec.plug_ins)
        if folder.record()["status"] in DONE:  # it ended just before its node did
            return
        if canonical(folder.experiment().model_dump()) != canonical(context.spec.experiment.model_dump()):
            raise UserError("its config.yaml differs from sweep.json; undo the edit, or resume this trial by itself")
        folder.require_checkpoint(unless_rows=1)  # a mirror that was cut off in its first push leaves one
        published: list[Path] = []
        with (
            noise_to(folder.ray / "driver.log", "helm_rllib"),
            contextlib.closing(training_rows(folder, context, announce=print)) as rows,
        ):
            for row in rows:
                if (checkpoints := list_checkpoints(folder.checkpoints)) != published:
                    publish()
                    published = checkpoints
                yield row


@contextlib.contextmanager
def _run_folder(name: str, destination: Destination) -> Iterator[tuple[RunFolder, Callable[[], None]]]:
    """The folder to write, and a function that makes sure that its present state is in `--out`."""
    if destination.folder and os.path.exists(destination.folder / destination.marker):
        # An earlier attempt may have died on a node without the disk.
        ask_store(destination.store_actor, "release", name)
        with locked(destination.folder / name, _LOCK_SECONDS):
            yield RunFolder(destination.folder / name), lambda: None
        return
    with tempfile.TemporaryDirectory(prefix="helm-rllib-trial-") as scratch, contextlib.ExitStack() as stack:
        ask_store(destination.store_actor, "claim", name)
        stack.callback(ask_store, destination.store_actor, "release", name)
        mirror = Mirror(functools.partial(ask_store, destination.store_actor), name, Path(scratch) / name)
        mirror.pull()  # if this fails, nothing may be pushed: a half-copied file would replace the whole one
        try:
            yield RunFolder(Path(scratch) / name), mirror.push
        except BaseException:
            with contextlib.suppress(RunError):  # the first error is the one to report
                mirror.push()
            raise
        mirror.push()
