"""What the parts of one run need to find each other. It is pickled into RLlib's config, so it holds no handles."""

import time
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from helm_rllib.agent.calibration import CALIBRATION_ENVS, calibrate
from helm_rllib.agent.earlier_runs import from_source_run
from helm_rllib.agent.grounding import ground
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.agent.students import Record, with_fitted_students
from helm_rllib.pool.client import PoolAddress
from helm_rllib.serving.hosting import in_process_backend
from helm_rllib.serving.protocol import Backend, Models

# With `replicas: 0`, calibration and the local env runner share this process's server while either holds it.
_IN_PROCESS: weakref.WeakValueDictionary[str, Backend] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class RunContext:
    spec: AgentSpec
    pool: PoolAddress | None  # None serves in-process
    name: str  # all of the run's sessions start with it
    first_client: int = 0  # trials start at different replicas
    grounding_seconds: float = 0.0

    def backend(self, client: int = 0) -> Backend:
        if self.pool:
            return self.pool.connect(self.first_client + client)
        resources = self.spec.experiment.resources
        if (backend := _IN_PROCESS.get(self.name)) is None:
            backend = _IN_PROCESS[self.name] = in_process_backend(resources.device, resources.pool)
        return backend

    def settled(self) -> "RunContext":
        """With one server's choice for each precision that is `auto`, so that all replicas compute alike."""
        models = self.spec.models
        return self.with_models(self.backend().settled(models)) if any(each.is_auto for _, each in models) else self

    def described(self) -> "RunContext":
        """With its models loaded, which also shows whether the histories fit."""
        models, resources = self.spec.models, self.spec.experiment.resources
        if not models:
            return self
        runners = -(-max(1, resources.env_runners) // len(self.pool.replicas)) if self.pool else 1
        envs = max(CALIBRATION_ENVS, runners * resources.envs_per_runner)
        return replace(self, spec=replace(self.spec, infos=self.backend().describe(models, envs)))

    def check_models(self) -> None:
        """Load the models now, so that one that cannot load shows before any training.

        Runners that serve their own models may have GPUs that this process lacks, so that check is on the CPU.
        """
        models = self.spec.models.with_teachers()
        if self.pool:
            self.with_models(models).settled().described()
        elif models:
            backend = in_process_backend("cpu", self.spec.experiment.resources.pool)
            backend.describe(backend.settled(models), 1)

    def with_models(self, models: Models) -> "RunContext":
        return replace(self, spec=replace(self.spec, models=models))

    def with_students(self, announce: Callable[[str], object]) -> tuple["RunContext", dict[str, Record]]:
        """With its students fitted, and their agreements."""
        if not self.spec.has_students:
            return self, {}
        models, agreements = with_fitted_students(self.spec, self.backend(), announce)
        return self.with_models(models), agreements

    def calibrated(self) -> "RunContext":
        # Without a frozen model, resources.device must stay unused.
        backend = self.backend() if self.spec.models else in_process_backend("cpu", self.spec.experiment.resources.pool)
        return replace(self, spec=calibrate(self.spec, backend, f"{self.name}calibration"))

    def grounded(self, announce: Callable[[str], object]) -> tuple["RunContext", dict[str, Any] | None]:
        """With its grounder among the statistics, and the record of that. It comes after `calibrated`."""
        if not self.spec.experiment.is_grounded:
            return self, None
        started = time.monotonic()
        arrays, record = ground(self.spec, announce)
        spec = replace(self.spec, statistics=self.spec.statistics | arrays)
        return replace(self, spec=spec, grounding_seconds=time.monotonic() - started), record

    def with_earlier_run(self, announce: Callable[[str], object]) -> "RunContext":
        if self.spec.from_source_run:  # a sweep's driver has read it
            return self
        return replace(self, spec=replace(self.spec, from_source_run=from_source_run(self.spec, announce)))

    def counters(self) -> dict[str, float]:
        if self.pool:
            return self.pool.counters()
        return backend.counters() if (backend := _IN_PROCESS.get(self.name)) else {}


def new_run_name() -> str:
    return f"{uuid.uuid4().hex}/"
