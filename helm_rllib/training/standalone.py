"""A single run, with a Ray session and a pool of its own."""

import contextlib
from typing import Any

import ray

from helm_rllib.agent.spec import AgentSpec
from helm_rllib.launch.capacity import require_capacity
from helm_rllib.launch.cluster import keep_ray_session, training_session
from helm_rllib.launch.demands import learner_demands, pool_demands, runner_demands, uses_pool
from helm_rllib.pool.launch import RunningPool
from helm_rllib.rllib.config import rllib_config
from helm_rllib.rllib.context import RunContext, new_run_name
from helm_rllib.storage.checkpoints import Checkpoint
from helm_rllib.storage.run_folder import RunFolder
from helm_rllib.training.logs.progress import progress_display, say
from helm_rllib.training.run import record_ending, training_rows

_KEPT: list[contextlib.ExitStack] = []


def train_alone(folder: RunFolder, spec: AgentSpec, start: Checkpoint | None = None) -> None:
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(training_session(folder.ray, [spec.experiment]))
            context = _contexts(spec, stack)
            show = stack.enter_context(progress_display(spec.experiment.env_steps))
            for row in stack.enter_context(contextlib.closing(training_rows(folder, context, say, start))):
                show(row)
    except BaseException as error:
        if folder.record()["status"] == "running":
            record_ending(folder, error)
        raise


def plain_config(spec: AgentSpec) -> Any:
    """RLlib's config. Ray and the frozen models stay up until the process ends."""
    keep_ray_session(spec.experiment)
    with contextlib.ExitStack() as stack:
        context = _contexts(spec, stack)
        if spec.models:
            stack.callback(context.backend().close, context.name)
        context = context.settled().with_students(say)[0].described().calibrated().grounded(say)[0]
        _KEPT.append(stack.pop_all())
    return rllib_config(context.with_earlier_run(say))


def _contexts(spec: AgentSpec, stack: contextlib.ExitStack) -> RunContext:
    experiment, address = spec.experiment, None
    gpus = ray.cluster_resources().get("GPU", 0)
    require_capacity(
        learner_demands(experiment) + runner_demands(experiment) + pool_demands(experiment, gpus), "the run"
    )
    if uses_pool(experiment):
        address = stack.enter_context(contextlib.closing(RunningPool(experiment.resources, "run"))).address
    return RunContext(spec, address, new_run_name())
