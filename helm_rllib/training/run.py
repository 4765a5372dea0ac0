"""Training into a run folder, from its newest checkpoint if it has one."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import asdict, replace

from helm_rllib.agent.checkpoints import Checkpoint, newest_whole_checkpoint, save_checkpoint
from helm_rllib.agent.run_folder import Row, RunFolder
from helm_rllib.errors import RunError
from helm_rllib.training.tensorboard import Events
from helm_rllib.training.trainer import Trainer
from helm_rllib.training.wiring import Wiring

Observer = Callable[[Row], object]


class StopEarly(Exception):
    """An observer raises it to end a run for good, as a sweep's scheduler does."""


def run_training(folder: RunFolder, wiring: Wiring, observe: Observer, announce: Callable[[str], object]) -> None:
    """The caller holds the folder's lock. However this ends, `run.json` says how."""
    try:
        folder.update_record(status="running", error=None)
        _run(folder, wiring, observe, announce)
        folder.update_record(status="finished")
    except StopEarly:
        folder.update_record(status="stopped")
    except BaseException as error:
        record_ending(folder, error)
        raise


def record_ending(folder: RunFolder, error: BaseException) -> None:
    with contextlib.suppress(RunError):  # on a full disk, the first error is the one to show
        if isinstance(error, Exception):
            folder.update_record(status="failed", error=describe_error(error))
        else:
            folder.update_record(status="interrupted")


def describe_error(error: BaseException) -> str:
    """RLlib wraps an env's error in a RuntimeError without text."""
    while not str(error) and error.__cause__:
        error = error.__cause__
    return str(error) if isinstance(error, RunError | ValueError) else f"{type(error).__name__}: {error}"


def _run(folder: RunFolder, wiring: Wiring, observe: Observer, announce: Callable[[str], object]) -> None:
    folder.remove_partial_files()
    start = newest_whole_checkpoint(folder.checkpoints)
    with contextlib.ExitStack() as stack:
        if wiring.pool:
            wiring.pool.close(wiring.name)  # what an earlier attempt at this trial left behind
            stack.callback(wiring.pool.close, wiring.name)
        elif wiring.blueprint.models:
            stack.callback(wiring.backend().close, wiring.name)  # also keeps the loaded models until the end
        wiring = _prepare(folder, wiring, start, announce)
        events = Events(folder.path, folder.keep_rows_until(start.progress["env_steps"] if start else 0))
        trainer = stack.enter_context(contextlib.closing(Trainer(wiring, start)))

        def log(row: Row) -> None:
            folder.append_row(row)
            events.add(row)

        _loop(folder, trainer, wiring, log, observe)


def _prepare(folder: RunFolder, wiring: Wiring, start: Checkpoint | None, announce: Callable[[str], object]) -> Wiring:
    wiring = wiring.described()
    blueprint = wiring.blueprint
    for role, spec in blueprint.models:
        announce(f"{role.replace('_', ' ')}: {spec.name} ({spec.precision}, {blueprint.infos[role].device})")
    if start:
        blueprint.require_same_models(folder.record()["models"])
        announce(f"going on from {start.progress['env_steps']:,} env steps")
        return replace(wiring, blueprint=replace(blueprint, statistics=start.group("statistics")))
    folder.update_record(task=asdict(blueprint.task), models=blueprint.model_records())
    if not blueprint.models.language_model:
        return wiring
    announce("fitting the memory's statistics on a random policy")
    return wiring.calibrated()


def _loop(folder: RunFolder, trainer: Trainer, wiring: Wiring, log: Observer, observe: Observer) -> None:
    """A snapshot of each whole iteration stays in memory, so an interruption saves at once, wherever it strikes."""
    experiment = wiring.blueprint.experiment
    snapshot = trainer.checkpoint()
    save_checkpoint(folder.checkpoints, snapshot, experiment.checkpoints.keep)
    saved, saved_at = snapshot, time.monotonic()
    try:
        while trainer.progress["env_steps"] < experiment.env_steps:
            row = trainer.iterate()
            newer = trainer.checkpoint()
            log(row)
            snapshot = newer  # only now, so that the log never lacks the row of a checkpoint
            if time.monotonic() - saved_at >= experiment.checkpoints.every_seconds:
                save_checkpoint(folder.checkpoints, snapshot, experiment.checkpoints.keep)
                saved, saved_at = snapshot, time.monotonic()
            observe(row)
    finally:
        if saved is not snapshot:
            save_checkpoint(folder.checkpoints, snapshot, experiment.checkpoints.keep)
