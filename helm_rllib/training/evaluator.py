"""Evaluation during training, in a process of its own, so that it moves no generator, cache or env of the training."""

from typing import Any

import ray

from helm_rllib.agent.acting import TrainedPolicy
from helm_rllib.agent.evaluation import evaluate
from helm_rllib.errors import RunError, UserError
from helm_rllib.launch.process import hear_sigterm
from helm_rllib.rllib.context import RunContext
from helm_rllib.serving.hosting import in_process_backend
from helm_rllib.storage.checkpoints import Checkpoint
from helm_rllib.storage.run_folder import Row


def shares_the_pool(context: RunContext) -> bool:
    """Only on a GPU. An embedding's rounding depends on its batch, so a shared cache would move the training."""
    return context.pool is not None and any(info.device != "cpu" for info in context.spec.infos.values())


class _Player:
    def __init__(self, context: RunContext) -> None:
        hear_sigterm()
        spec = context.spec
        self._spec = spec.for_acting()
        pool = spec.experiment.resources.pool
        self._backend = context.backend() if shares_the_pool(context) else in_process_backend("cpu", pool)

    def __repr__(self) -> str:
        return "evaluator"

    def play(self, checkpoint: Checkpoint) -> Row:
        experiment = self._spec.experiment
        policy = TrainedPolicy(self._spec, self._backend, checkpoint)
        summary = evaluate(policy, experiment.evaluation.episodes, experiment.seed).summary
        return {key: value for key, value in summary.items() if key not in ("seed", "greedy", "models")}


class Evaluator:
    """Training waits for it. It plays the same episodes each time: those of `evaluate --seed` with the run's seed."""

    def __init__(self, context: RunContext) -> None:
        self._experiment = context.spec.experiment
        self._player: Any = None
        if self._experiment.evaluation.every_steps:
            self._player = ray.remote(_Player).options(num_cpus=0, max_restarts=2, max_task_retries=1).remote(context)

    def if_due(self, steps_before: int, checkpoint: Checkpoint) -> Row | None:
        every, steps = self._experiment.evaluation.every_steps, checkpoint.progress["env_steps"]
        if not every or (steps // every == steps_before // every and steps < self._experiment.env_steps):
            return None
        needed = Checkpoint({name: checkpoint.group(name) for name in ("policy", "statistics")}, checkpoint.progress)
        try:
            return {"env_steps": steps, **ray.get(self._player.play.remote(needed))}
        except ray.exceptions.RayTaskError as error:
            raise (error.cause if isinstance(error.cause, UserError | RunError) else error) from None
        except ray.exceptions.RayActorError as error:
            raise RunError(f"the evaluator's process died; go on with `helm-rllib resume` ({error})") from error

    def close(self) -> None:
        if self._player:
            ray.kill(self._player)
