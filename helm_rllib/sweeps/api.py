"""Starting a sweep and going on with one. Everything is checked before the first trial starts."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from helm_rllib.config.grids import Trial, load_grid
from helm_rllib.config.modules import look_in
from helm_rllib.config.validation import info_entry
from helm_rllib.config.values import canonical
from helm_rllib.envs.fit import require_fit
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.envs.task import Task
from helm_rllib.errors import RunError, UserError
from helm_rllib.storage.run_folder import DONE, has_poor_student, require_unused, revisions_in
from helm_rllib.sweeps.manifest import MANIFEST, Manifest, set_status, trial_record, trial_rows
from helm_rllib.sweeps.store import Store
from helm_rllib.sweeps.summary import Result, plan_text, ranking_text
from helm_rllib.training.api import PathLike, continued_task, default_folder, resume_run
from helm_rllib.training.logs.progress import say
from helm_rllib.training.logs.wandb_log import require_wandb

if TYPE_CHECKING:
    from helm_rllib.agent.spec import AgentSpec


def sweep(file: PathLike, out: PathLike | None = None) -> str:
    """Run the grid of a sweep file, with one run folder per trial under `out`, a folder or a URI. Returns `out`.

    Raises:
        RuntimeError: after all other trials have ended, if any failed.
    """
    grid = load_grid(file)
    store = Store(os.fspath(default_folder(file) if out is None else out))
    _require_unused(store)
    manifest = Manifest(grid.trials, grid.options)
    specs = _agent_specs(manifest, grid.trials)
    from helm_rllib.agent.earlier_runs import check_source_run

    for spec in specs.values():
        check_source_run(spec.experiment, spec.task)
    with store.sole_writer():
        _require_unused(store)
        try:
            _run(store, manifest, specs, lambda: manifest.save(store))
        finally:
            if store.folder and not (store.folder / MANIFEST).exists():  # it never began, so `out` stays free
                shutil.rmtree(store.folder / "ray", ignore_errors=True)
    return store.location


def dry_run(file: PathLike) -> str:
    """The trials and what they need. It checks their settings and envs, starts no Ray and downloads nothing."""
    grid = load_grid(file)
    _tasks(Manifest(grid.trials, grid.options), grid.trials)
    return plan_text(grid)


def resume(out: PathLike) -> str:
    """Go on with a run or a sweep from its last whole checkpoints, and return `out`. What has finished stays."""
    store = Store(os.fspath(out))
    if store.folder and not os.path.exists(store.folder / MANIFEST):
        return str(resume_run(store.folder))
    Manifest.load(store)  # before the lock, which would leave a file in a place that is no sweep
    with store.sole_writer():
        manifest = Manifest.load(store)
        _mark_stopped(store, manifest)
        records = {trial.name: trial_record(store, trial.name) for trial in manifest.trials}
        unfinished = [trial for trial in manifest.trials if records[trial.name].get("status") not in DONE]
        specs = {
            name: replace(spec, task=continued_task(spec.task, spec.experiment, records[name]))
            for name, spec in _agent_specs(manifest, unfinished).items()
        }
        _run(store, manifest, specs, lambda: None)
    return store.location


def _require_unused(store: Store) -> None:
    if store.folder:
        require_unused(store.folder)
    elif store.names():
        raise UserError(f"{store} is not empty; choose another --out, or go on with `helm-rllib resume`")


def _tasks(manifest: Manifest, trials: list[Trial]) -> dict[str, Task]:
    for trial in trials:
        require_wandb(trial.experiment)
    look_in(*manifest.module_folders.values())
    tasks: dict[str, Task] = {}
    by_env: dict[tuple[str, str | None], Task] = {}
    for trial in trials:
        env, reads = trial.experiment.env, info_entry(trial.experiment)
        if (key := (canonical(env.model_dump()), reads)) not in by_env:
            by_env[key] = inspect_task(env, reads)
            manifest.module_folders |= {env.id: by_env[key].module_folder, **by_env[key].wrapper_folders}
        tasks[trial.name] = by_env[key]
        require_fit(trial.experiment, by_env[key])
    return tasks


def _agent_specs(manifest: Manifest, trials: list[Trial]) -> dict[str, "AgentSpec"]:
    tasks = _tasks(manifest, trials)
    from helm_rllib.agent.rehearsal import rehearse
    from helm_rllib.agent.spec import plan_agent

    specs = {trial.name: plan_agent(trial.experiment, tasks[trial.name], manifest.revisions) for trial in trials}
    shaping = {"env", "policy", "memory", "exploration"}
    for spec in {canonical(each.experiment.model_dump(include=shaping)): each for each in specs.values()}.values():
        rehearse(spec)
        manifest.module_folders |= {name: record["folder"] for name, record in spec.plug_ins.items()}
    return specs


def _mark_stopped(store: Store, manifest: Manifest) -> None:
    """A trial cannot tell early stopping from an interruption; the manifest can."""
    for name in manifest.stopped:
        set_status(store, name, "stopped")


def _run(store: Store, manifest: Manifest, specs: Mapping[str, "AgentSpec"], begin: Callable[[], None]) -> None:
    failures: dict[str, str] = {}
    if specs:
        from helm_rllib.sweeps.tuning import run_trials

        say(f"running {len(specs)} of {len(manifest.trials)} trials into {store}")
        try:
            failures = run_trials(store, manifest, specs, begin)
        finally:
            _mark_stopped(store, manifest)
    results = []
    for trial in manifest.trials:
        record = trial_record(store, trial.name)
        status = "failed" if trial.name in failures else record.get("status", "not begun")
        last_row = next(reversed(trial_rows(store, trial.name)), None)
        results.append(Result(trial, status, last_row, list(revisions_in(record)), has_poor_student(record)))
    say(f"\n{ranking_text(results, manifest.options.metric)}\nResults: {store}")
    if undone := [result for result in results if result.status not in DONE]:
        causes = "".join(f"\n{each.trial.name}: {failures.get(each.trial.name, each.status)}" for each in undone)
        raise RunError(f"{len(undone)} of {len(results)} trials failed; `helm-rllib resume` tries them again{causes}")
