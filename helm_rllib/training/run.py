"""Training into a run folder, from its newest checkpoint if it has one."""

import contextlib
import gc
import logging
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, replace

from helm_rllib.agent.calibration import needs_calibration
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.agent.students import agreements_on_the_agent
from helm_rllib.config.algorithms import R2D2Settings
from helm_rllib.config.plug_ins import edited_plug_ins, warn_of_edits
from helm_rllib.config.schema import Experiment
from helm_rllib.errors import RunError, UserError
from helm_rllib.rllib.context import RunContext
from helm_rllib.rllib.replay_size import entry_bytes, replay_entries
from helm_rllib.serving.locating import with_recorded_precisions, with_saved_students
from helm_rllib.storage.checkpoints import FORMAT_VERSION, Checkpoint, save_checkpoint
from helm_rllib.storage.provenance import changes, settings_of
from helm_rllib.storage.run_folder import Row, RunFolder, package_versions
from helm_rllib.training.evaluator import Evaluator, shares_the_pool
from helm_rllib.training.hung_envs import watching_for_a_hung_env
from helm_rllib.training.kept_replay import KeptReplay
from helm_rllib.training.logs.tensorboard import Events
from helm_rllib.training.logs.wandb_log import wandb_log
from helm_rllib.training.trainer import Trainer

Announce = Callable[[str], object]


def training_rows(
    folder: RunFolder, context: RunContext, announce: Announce, start: Checkpoint | None = None
) -> Generator[Row, None, None]:
    """Train, giving each iteration's row. The caller holds the folder's lock, and may have read `start` from it.

    However this ends, by being closed too, the last whole iteration is saved and `run.json` says how it ended.
    """
    try:
        folder.update_record(format_version=FORMAT_VERSION, status="running", error=None)
        yield from _run(folder, context, announce, start or folder.checkpoint_to_resume())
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


def _run(folder: RunFolder, context: RunContext, announce: Announce, start: Checkpoint | None) -> Iterator[Row]:
    folder.remove_partial_files()
    with contextlib.ExitStack() as stack:
        if context.pool:
            context.pool.close(context.name)  # what an earlier attempt at this trial left behind
            stack.callback(context.pool.close, context.name)
        elif context.spec.models:
            stack.callback(context.backend().close, context.name)  # also keeps the loaded models until the end
        context = _prepare(folder, context, start, announce)
        folder.keep_rows_until(start.progress["env_steps"] if start else 0)
        evaluated = {each["env_steps"]: each for each in folder.evaluations()}
        rows = [_with_evaluation(row, evaluated.get(row["env_steps"])) for row in folder.rows()]
        logs: list[Callable[[Row], None]] = [Events(folder.path, rows).add]
        if project := context.spec.experiment.logging.wandb_project:
            logs.append(stack.enter_context(wandb_log(project, folder, rows)))
        evaluator = stack.enter_context(contextlib.closing(Evaluator(context)))
        trainer = stack.enter_context(contextlib.closing(Trainer(context, start)))
        if context.spec.experiment.precision.policy == "auto":
            chosen = trainer.policy_precision()
            _record_precision(folder, chosen, trainer.progress["env_steps"])
            announce(f"the policy trains in {chosen}")
        replay = KeptReplay(folder.replay, trainer, context.spec)
        replay.restore(announce)
        # Each full collection would otherwise visit every object of torch and Ray.
        gc.freeze()
        stack.callback(gc.unfreeze)
        yield from _loop(folder, trainer, replay, evaluator, context.spec.experiment, logs)
        if context.spec.has_students:
            _check_students(folder, context, trainer.checkpoint(), announce)


def _check_students(folder: RunFolder, context: RunContext, trained: Checkpoint, announce: Announce) -> None:
    """The training is whole by now, so a teacher that is gone or has no room does not fail the run."""
    try:
        agreements = agreements_on_the_agent(context.spec, context.backend(), trained, announce)
    except (UserError, RunError) as error:
        logging.getLogger("helm_rllib").warning("no student was checked on the trained agent's frames: %s", error)
        agreements = {}
    folder.update_record(students=folder.record()["students"] | {"trained_agent": agreements})


def _record_precision(folder: RunFolder, chosen: str, env_steps: int) -> None:
    """A run may be resumed on another kind of processor."""
    record = folder.record()
    before = record.get("policy_precision", chosen)
    if before != chosen and env_steps:
        edit = {"env_steps": env_steps, "changes": {"policy_precision": [before, chosen]}}
        folder.update_record(edits=[*record.get("edits", []), edit])
    folder.update_record(policy_precision=chosen)


def _with_evaluation(row: Row, evaluation: Row | None) -> Row:
    return row | {f"evaluation/{key}": value for key, value in (evaluation or {}).items() if key != "env_steps"}


def _record_edits(folder: RunFolder, spec: AgentSpec, env_steps: int) -> None:
    """What has changed since the run last trained. Format 1 recorded no settings to compare."""
    record, now = folder.record(), settings_of(spec.experiment)
    changed = changes(record.get("settings", now), now)
    for key, (old, new) in changed.items():
        logging.getLogger("helm_rllib").warning(
            "%s was %s for the first %s env steps, and is %s now; `report` will mark this run",
            key,
            old,
            f"{env_steps:,}",
            new,
        )
    before = record.get("plug_ins", {})
    warn_of_edits(edited := edited_plug_ins(before, spec.plug_ins))
    changed |= {f"source of {name}": [before[name]["sha256"], spec.plug_ins[name]["sha256"]] for name in edited}
    edits = {"edits": [*record.get("edits", []), {"env_steps": env_steps, "changes": changed}]} if changed else {}
    folder.update_record(settings=now, plug_ins=spec.plug_ins, task=asdict(spec.task), **edits)


def _prepare(folder: RunFolder, context: RunContext, start: Checkpoint | None, announce: Announce) -> RunContext:
    if start:
        models = with_recorded_precisions(context.spec.models, folder.record()["models"])
        context = context.with_models(with_saved_students(models, start.group("students")))
    else:
        context, agreements = context.settled().with_students(announce)
        if agreements:
            folder.update_record(students={"unseen_episodes": agreements})
    context = context.described()
    spec = context.spec
    for role, model in spec.models:
        precision = "float32" if model.is_student else model.precision
        announce(f"{role.replace('_', ' ')}: {model.name} ({precision}, {spec.infos[role].device})")
    if spec.experiment.evaluation.every_steps and spec.models and not shares_the_pool(context):
        announce("evaluations load their own copy of the policy's frozen models, on the CPU")
    if isinstance(settings := spec.experiment.algorithm, R2D2Settings):
        entries = replay_entries(spec.experiment, settings)
        size = entries * entry_bytes(spec.policy)
        announce(f"replay: up to {entries:,} observations and {size / 1e9:.3g} GB per learner")
    if start:
        spec.require_same_models(folder.record()["models"])
        _record_edits(folder, spec, start.progress["env_steps"])
        announce(f"going on from {start.progress['env_steps']:,} env steps")
        return replace(
            context,
            spec=replace(spec, statistics=start.group("statistics"), from_source_run=start.group("from_source_run")),
        )
    folder.update_record(
        packages=package_versions(spec.task.package),
        settings=settings_of(spec.experiment),
        task=asdict(spec.task),
        models=spec.model_records(),
        plug_ins=spec.plug_ins,
    )
    context = context.with_earlier_run(announce)
    if needs_calibration(spec):
        announce("fitting the inputs' statistics on a random policy")
        context = context.calibrated()
    context, grounding = context.grounded(announce)
    if grounding:
        folder.update_record(grounding=grounding)
    return context


def _loop(
    folder: RunFolder,
    trainer: Trainer,
    replay: KeptReplay,
    evaluator: Evaluator,
    experiment: Experiment,
    logs: list[Callable[[Row], None]],
) -> Iterator[Row]:
    """A snapshot of each whole iteration stays in memory, so an interruption saves at once, wherever it strikes."""
    snapshot = trainer.checkpoint()
    saved, saved_at = None, 0.0

    def save() -> None:
        nonlocal saved, saved_at
        if saved is not snapshot:
            save_checkpoint(folder.checkpoints, snapshot, experiment.checkpoints.keep)
            saved, saved_at = snapshot, time.monotonic()

    save()
    try:
        while trainer.progress["env_steps"] < experiment.env_steps:
            with watching_for_a_hung_env(save):
                row = trainer.iterate()
                newer = trainer.checkpoint()
                evaluation = evaluator.if_due(snapshot.progress["env_steps"], newer)
            if evaluation:
                folder.append_evaluation(evaluation)
            if experiment.logging.episodes:
                folder.append_episodes(trainer.episodes())
            folder.append_row(row)
            row = _with_evaluation(row, evaluation)
            for log in logs:
                log(row)
            snapshot = newer  # only now, so that the log never lacks the row of a checkpoint
            is_last = row["env_steps"] >= experiment.env_steps  # saved here, so that an interruption saves it again
            if is_last or replay.is_due or time.monotonic() - saved_at >= experiment.checkpoints.every_seconds:
                save()
            if is_last or replay.is_due:
                replay.save(row["env_steps"])
            yield row
    finally:
        save()
        replay.save_if_possible(snapshot.progress["env_steps"])
