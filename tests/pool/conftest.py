import contextlib

import pytest

from helm_rllib.agent.calibration import calibrate
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.pool.launch import RunningPool
from helm_rllib.serving.hosting import in_process_backend
from helm_rllib.serving.locating import locate_models
from tests.helpers import WALK, tiny


@pytest.fixture(scope="package")
def spec(models):
    changes = {
        "resources__pool__replicas": 1,
        "resources__pool__batch_wait_ms": 200,
        "resources__pool__memory_gb": 0.08,
    }
    experiment = tiny(models, "helm_v2", "lse_ngu", WALK, **changes)
    backend, frozen = in_process_backend("cpu", experiment.resources.pool), locate_models(experiment, {})
    return calibrate(
        AgentSpec(experiment, inspect_task(experiment.env), frozen, backend.describe(frozen, 1)), backend, "x"
    )


@pytest.fixture(scope="package")
def pool(spec, local_ray):
    with contextlib.closing(RunningPool(spec.experiment.resources, "test")) as running:
        yield running
