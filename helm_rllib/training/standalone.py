"""A single run, with a Ray session and a pool of its own."""

import contextlib
from typing import Any

import ray

from helm_rllib.agent.blueprint import Blueprint
from helm_rllib.agent.run_folder import RunFolder
from helm_rllib.pool.launch import RunningPool
from helm_rllib.training.capacity import require_capacity
from helm_rllib.training.cluster import keep_ray_session, training_session
from helm_rllib.training.demands import learner_demands, pool_demands, runner_demands, uses_pool
from helm_rllib.training.progress import progress_display, say
from helm_rllib.training.rllib_config import rllib_config
from helm_rllib.training.run import record_ending, training_rows
from helm_rllib.training.wiring import Wiring, new_run_name

_KEPT: list[contextlib.ExitStack] = []


def train_alone(folder: RunFolder, blueprint: Blueprint) -> None:
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(training_session(folder.ray, [blueprint.experiment.env.id]))
            wiring = _wire(blueprint, stack)
            show = stack.enter_context(progress_display(blueprint.experiment.env_steps))
            for row in stack.enter_context(contextlib.closing(training_rows(folder, wiring, say))):
                show(row)
    except BaseException as error:
        if folder.record()["status"] == "running":
            record_ending(folder, error)
        raise


def plain_config(blueprint: Blueprint) -> Any:
    """RLlib's config. Ray and the frozen models stay up until the process ends."""
    keep_ray_session()
    with contextlib.ExitStack() as stack:
        wiring = _wire(blueprint, stack)
        if blueprint.models:
            stack.callback(wiring.backend().close, wiring.name)
            wiring = wiring.described().calibrated()
        _KEPT.append(stack.pop_all())
    return rllib_config(wiring.with_earlier_run(say))


def _wire(blueprint: Blueprint, stack: contextlib.ExitStack) -> Wiring:
    experiment, address = blueprint.experiment, None
    gpus = ray.cluster_resources().get("GPU", 0)
    require_capacity(
        learner_demands(experiment) + runner_demands(experiment) + pool_demands(experiment, gpus), "the run"
    )
    if uses_pool(experiment):
        address = stack.enter_context(contextlib.closing(RunningPool(experiment.resources, "run"))).address
    return Wiring(blueprint, address, new_run_name())
