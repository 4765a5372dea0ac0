"""Running a sweep's unfinished trials on Tune, around one shared pool."""

import contextlib
import os
import signal
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray import tune

from helm_rllib.agent.spec import AgentSpec
from helm_rllib.errors import RunError, UserError
from helm_rllib.launch.capacity import require_capacity
from helm_rllib.launch.cluster import training_session
from helm_rllib.launch.demands import distinct_pools, pool_demands, pool_key, trial_demands
from helm_rllib.launch.process import handling_stops
from helm_rllib.pool.launch import RunningPool
from helm_rllib.rllib.context import RunContext, new_run_name
from helm_rllib.storage.files import writing
from helm_rllib.sweeps.early_stopping import ResumableASHA
from helm_rllib.sweeps.manifest import Manifest, set_status, trial_rows
from helm_rllib.sweeps.mirror import start_store_actor
from helm_rllib.sweeps.store import Store
from helm_rllib.sweeps.trial import Destination, TrialActor
from helm_rllib.training.logs.progress import progress_text, say

RETRIES_AFTER_A_LOSS = 3
_LINE_SECONDS = 30.0
_MARKER = ".attempt-"
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # each run folder has its own logs
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output names a temporary folder as the results, even with verbose=0
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # there is no return before the first episode ends
}


class _Reporter(tune.Callback):
    """Tune pickles its callbacks, so this holds plain data only."""

    def __init__(self, manifest: Manifest, location: str, contexts: Mapping[str, RunContext]) -> None:
        self.failures: dict[str, str] = {}
        self.ended: set[str] = set()
        self._manifest, self._location, self._contexts = manifest, location, contexts
        self._printed: dict[str, float] = {}

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        say(f"{trial.config['trial']}: started" + (" again, since its process was lost" if trial.num_failures else ""))

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        name = trial.config["trial"]
        if "ending" not in result and time.monotonic() - self._printed.get(name, -_LINE_SECONDS) >= _LINE_SECONDS:
            self._printed[name] = time.monotonic()
            say(f"{name}: {progress_text(result, self._contexts[name].spec.experiment.env_steps)}")

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        name, result = trial.config["trial"], trial.last_result
        if (ending := result.get("ending", "stopped")) == "stopped":
            self._manifest.stopped.append(name)
            self._manifest.save(Store(self._location))
        self._end(name, ending, result.get("cause"))

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        cause = str(trial.get_error()).strip().splitlines()[-1]
        self._end(trial.config["trial"], "failed", f"its process was lost {trial.num_failures} times: {cause}")

    def _end(self, name: str, ending: str, cause: str | None) -> None:
        self.ended.add(name)
        if cause is not None:
            self.failures[name] = cause
            if pool := self._contexts[name].pool:  # a process that died could not free its slots
                pool.close(self._contexts[name].name)
        say(f"{name}: {ending}")


def run_trials(
    store: Store, manifest: Manifest, specs: Mapping[str, AgentSpec], begin: Callable[[], None]
) -> dict[str, str]:
    """Run the named trials, and give the cause for each that failed. `begin` is called once all checks have passed."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="helm-rllib-sweep-")))
        logs = store.folder / "ray" if store.folder else scratch
        stack.enter_context(training_session(logs, [each.experiment for each in specs.values()]))
        contexts = {name: _with_earlier_run(store, name, each) for name, each in _contexts(specs, stack).items()}
        begin()
        reporter = _Reporter(manifest, store.location, contexts)
        _fit(manifest, store, contexts, stack.enter_context(_destination(store)), reporter, scratch)
    for name, cause in reporter.failures.items():
        set_status(store, name, "failed", cause)
    if len(reporter.ended) < len(specs):
        raise KeyboardInterrupt  # Tune took the signal, and has let each trial save
    return reporter.failures


def _contexts(specs: Mapping[str, AgentSpec], stack: contextlib.ExitStack) -> dict[str, RunContext]:
    """Check that each trial can be scheduled, start the pools, and load each set of models once."""
    pool_users = distinct_pools([spec.experiment for spec in specs.values()])
    gpus = ray.cluster_resources().get("GPU", 0)
    shared = [demand for experiment in pool_users.values() for demand in pool_demands(experiment, gpus)]
    sizes = {
        str(demands): (name, demands) for name, each in specs.items() for demands in [trial_demands(each.experiment)]
    }
    for name, demands in sizes.values():
        require_capacity(demands + shared, f"the trial {name}")
    has_gpu_learners = any(each.experiment.resources.gpus_per_learner for each in specs.values())
    pools = {}
    for key, experiment in pool_users.items():
        pool = RunningPool(experiment.resources, "sweep", len(pool_users), has_gpu_learners)
        pools[key] = stack.enter_context(contextlib.closing(pool)).address
    contexts, checked, clients = {}, set(), 0
    for name, spec in specs.items():
        resources = spec.experiment.resources
        contexts[name] = RunContext(spec, pools.get(pool_key(spec.experiment)), new_run_name(), clients)
        clients += max(1, resources.env_runners) if contexts[name].pool else 0
        if (load := (spec.models, resources.model_dump_json())) not in checked:
            checked.add(load)
            contexts[name].check_models()
    return contexts


def _with_earlier_run(store: Store, trial: str, context: RunContext) -> RunContext:
    """The trial's own node may not see `exploration.source_run`. A checkpoint holds all that it gave."""
    if not getattr(context.spec.experiment.exploration, "source_run", None):
        return context
    if context.spec.models.bonus_encoder:  # such a bonus can be built only once the trial has loaded its model
        return context
    if any(name.endswith(".safetensors") for name in store.names(trial)):
        return context
    try:
        return context.with_earlier_run(lambda text: say(f"{trial}: {text}"))
    except (UserError, RunError):  # the trial meets it again and fails with it, which stops no other
        return context


@contextlib.contextmanager
def _destination(store: Store) -> Iterator[Destination]:
    attempt = uuid.uuid4().hex[:8]
    destination = Destination(store.folder, f"{_MARKER}{attempt}", f"sweep:files:{attempt}")
    with contextlib.ExitStack() as stack:
        stack.callback(ray.kill, start_store_actor(store, destination.store_actor))
        if store.folder:
            with writing(store.folder):
                for old in store.folder.glob(f"{_MARKER}*"):
                    old.unlink()
                (store.folder / destination.marker).touch()
            stack.callback((store.folder / destination.marker).unlink, missing_ok=True)
        yield destination


def _fit(
    manifest: Manifest,
    store: Store,
    contexts: Mapping[str, RunContext],
    destination: Destination,
    reporter: _Reporter,
    scratch: Path,
) -> None:
    """A new Tuner each time. Tuner.restore needs Ray's pickles, and can restart a trial that has a checkpoint."""
    bundles = {name: _bundles(trial_demands(context.spec.experiment)) for name, context in contexts.items()}
    scheduler = None
    if manifest.options.early_stopping.method == "asha":
        earlier = {trial.name: trial_rows(store, trial.name) for trial in manifest.trials}
        scheduler = ResumableASHA(manifest.options, manifest.trials, earlier)
    tuner = tune.Tuner(
        tune.with_parameters(TrialActor, contexts=contexts, destination=destination),
        param_space={
            "trial": tune.grid_search(list(contexts)),
            "bundles": tune.sample_from(lambda config: bundles[config["trial"]]),
        },
        tune_config=tune.TuneConfig(
            scheduler=scheduler,
            max_concurrent_trials=manifest.options.max_concurrent_trials,
            trial_name_creator=lambda trial: trial.config["trial"],
            trial_dirname_creator=lambda trial: trial.trial_id,
            reuse_actors=False,
        ),
        run_config=tune.RunConfig(
            name=f"sweep{destination.marker}",
            storage_path=str(scratch),
            callbacks=[reporter],
            verbose=0,
            failure_config=tune.FailureConfig(max_failures=RETRIES_AFTER_A_LOSS),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    # Tune stops its trials in good order on SIGINT only, and SIGTERM is what schedulers send.
    with mock.patch.dict(os.environ, _TUNE_SETTINGS), handling_stops(_as_sigint):
        tuner.fit()


def _as_sigint(number: int, frame: Any) -> None:
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    signal.raise_signal(signal.SIGINT)


def _bundles(demands: Sequence[Any]) -> list[dict[str, float]]:
    return [dict(demand.each) for demand in demands for _ in range(demand.count)]
