"""Training into a run folder, from its newest checkpoint if it has one."""

import contextlib
import gc
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, replace

from helm_rllib.agent.checkpoints import Checkpoint, newest_whole_checkpoint, save_checkpoint
from helm_rllib.agent.run_folder import Row, RunFolder
from helm_rllib.config.algorithms import R2D2
from helm_rllib.config.schema import Experiment
from helm_rllib.errors import RunError
from helm_rllib.training.r2d2.size import entry_bytes, replay_entries
from helm_rllib.training.tensorboard import Events
from helm_rllib.training.trainer import Trainer
from helm_rllib.training.wandb_log import wandb_log
from helm_rllib.training.wiring import Wiring

Announce = Callable[[str], object]


def training_rows(folder: RunFolder, wiring: Wiring, announce: Announce) -> Generator[Row, None, None]:
    """Train, giving each iteration's row. The caller holds the folder's lock.

    However this ends, by being closed too, the last whole iteration is saved and `run.json` says how it ended.
    """
    try:
        folder.update_record(status="running", error=None)
        yield from _run(folder, wiring, announce)
        folder.update_record(status="finished")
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
    return str(error) if isinstance(error, RunError | ValueError) else f"{type(error).__name__}: {error}"


def _run(folder: RunFolder, wiring: Wiring, announce: Announce) -> Iterator[Row]:
    folder.remove_partial_files()
    start = newest_whole_checkpoint(folder.checkpoints)
    with contextlib.ExitStack() as stack:
        if wiring.pool:
            wiring.pool.close(wiring.name)  # what an earlier attempt at this trial left behind
            stack.callback(wiring.pool.close, wiring.name)
        elif wiring.blueprint.models:
            stack.callback(wiring.backend().close, wiring.name)  # also keeps the loaded models until the end
        wiring = _prepare(folder, wiring, start, announce)
        rows = folder.keep_rows_until(start.progress["env_steps"] if start else 0)
        logs: list[Callable[[Row], None]] = [folder.append_row, Events(folder.path, rows).add]
        if project := wiring.blueprint.experiment.logging.wandb_project:
            logs.append(stack.enter_context(wandb_log(project, folder, rows)))
        trainer = stack.enter_context(contextlib.closing(Trainer(wiring, start)))
        # Each full collection would otherwise visit every object of torch and Ray.
        gc.freeze()
        stack.callback(gc.unfreeze)
        yield from _loop(folder, trainer, wiring.blueprint.experiment, logs)


def _prepare(folder: RunFolder, wiring: Wiring, start: Checkpoint | None, announce: Announce) -> Wiring:
    wiring = wiring.described()
    blueprint = wiring.blueprint
    for role, spec in blueprint.models:
        announce(f"{role.replace('_', ' ')}: {spec.name} ({spec.precision}, {blueprint.infos[role].device})")
    if isinstance(settings := blueprint.experiment.algorithm, R2D2):
        entries = replay_entries(blueprint.experiment, settings)
        size = entries * entry_bytes(blueprint.policy)
        announce(f"replay: up to {entries:,} observations and {size / 1e9:.3g} GB per learner")
        if start and start.progress["env_steps"]:
            announce(f"the replay is not saved; learning goes on once it has {settings.learning_starts:,} new steps")
    if start:
        blueprint.require_same_models(folder.record()["models"])
        announce(f"going on from {start.progress['env_steps']:,} env steps")
        return replace(
            wiring, blueprint=replace(blueprint, statistics=start.group("statistics"), given=start.group("given"))
        )
    folder.update_record(task=asdict(blueprint.task), models=blueprint.model_records())
    wiring = wiring.with_earlier_run(announce)
    if not blueprint.models.language_model:
        return wiring
    announce("fitting the memory's statistics on a random policy")
    return wiring.calibrated()


def _loop(
    folder: RunFolder, trainer: Trainer, experiment: Experiment, logs: list[Callable[[Row], None]]
) -> Iterator[Row]:
    """A snapshot of each whole iteration stays in memory, so an interruption saves at once, wherever it strikes."""
    snapshot = trainer.checkpoint()
    save_checkpoint(folder.checkpoints, snapshot, experiment.checkpoints.keep)
    saved, saved_at = snapshot, time.monotonic()
    try:
        while trainer.progress["env_steps"] < experiment.env_steps:
            row = trainer.iterate()
            newer = trainer.checkpoint()
            for log in logs:
                log(row)
            snapshot = newer  # only now, so that the log never lacks the row of a checkpoint
            if time.monotonic() - saved_at >= experiment.checkpoints.every_seconds:
                save_checkpoint(folder.checkpoints, snapshot, experiment.checkpoints.keep)
                saved, saved_at = snapshot, time.monotonic()
            yield row
    finally:
        if saved is not snapshot:
            save_checkpoint(folder.checkpoints, snapshot, experiment.checkpoints.keep)
