"""The public entry points for training. They check their input before torch and Ray are imported."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from helm_rllib.config.loading import ExperimentLike, load_experiment
from helm_rllib.config.schema import Experiment
from helm_rllib.config.validation import info_entry
from helm_rllib.envs.fit import require_fit
from helm_rllib.envs.inspection import for_the_same_agent, inspect_task
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.storage.run_folder import RunFolder, locked, require_unused, revisions_in
from helm_rllib.training.logs.wandb_log import require_wandb

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig

    from helm_rllib.agent.spec import AgentSpec

PathLike = str | os.PathLike[str]


def train(experiment: ExperimentLike, out: PathLike | None = None) -> Path:
    """Train an experiment into the run folder `out`, by default a new one under ./runs, and return its path.

    It uses the Ray that this process has started or that RAY_ADDRESS names, or else a private one on loopback.
    """
    resolved = load_experiment(experiment)
    folder = RunFolder(default_folder(experiment) if out is None else out)
    require_unused(folder.path)
    spec = agent_spec_of(resolved)
    from helm_rllib.training.standalone import train_alone

    with locked(folder.path):
        require_unused(folder.path)
        folder.create(resolved, plug_ins=spec.plug_ins)
        try:
            train_alone(folder, spec)
        except UserError:
            if not folder.checkpoints.exists():
                folder.discard()
            raise
    return folder.path


def resume_run(out: PathLike) -> Path:
    folder = RunFolder(out)
    experiment = folder.experiment()
    with locked(folder.path):
        record, checkpoint = folder.record(), folder.checkpoint_to_resume()
        folder.require_checkpoint()
        is_whole = checkpoint is not None and checkpoint.progress["env_steps"] >= experiment.env_steps
        if record["status"] != "stopped" and not (record["status"] == "finished" and is_whole):
            folder.look_for_modules()
            spec = agent_spec_of(experiment, record)
            from helm_rllib.training.standalone import train_alone

            train_alone(folder, spec, checkpoint)
    return folder.path


def algorithm_config(experiment: ExperimentLike) -> "AlgorithmConfig":
    """A plain RLlib config, for scripts of your own: `algorithm_config(experiment).build_algo().train()`.

    It starts Ray as `train` does, starts the pool and fits the memory's statistics. These last until the process
    ends. No run folder is written.
    """
    spec = agent_spec_of(load_experiment(experiment))
    from helm_rllib.training.standalone import plain_config

    return plain_config(spec)


def agent_spec_of(experiment: Experiment, record: dict[str, Any] | None = None) -> "AgentSpec":
    """Check the env and the plug-ins, and fetch the models; with a run's `record`, those that the run began with."""
    record = record or {}
    require_wandb(experiment)
    task = continued_task(inspect_task(experiment.env, info_entry(experiment)), experiment, record)
    require_fit(experiment, task)
    from helm_rllib.agent.earlier_runs import check_source_run
    from helm_rllib.agent.rehearsal import rehearse
    from helm_rllib.agent.spec import plan_agent

    if "task" not in record:
        check_source_run(experiment, task)
    spec = plan_agent(experiment, task, revisions_in(record))
    rehearse(spec)
    return spec


def continued_task(task: Task, experiment: Experiment, record: dict[str, Any]) -> Task:
    """A run that has begun keeps its statistics, and its env must still fit its agent."""
    return for_the_same_agent(Task(**record["task"]), task, experiment.env) if "task" in record else task


def default_folder(source: object) -> Path:
    name = Path(source).stem if isinstance(source, str | os.PathLike) else "run"
    return Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
