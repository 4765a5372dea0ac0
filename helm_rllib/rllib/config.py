"""RLlib's config for an experiment."""

import functools
from typing import Any

from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from helm_rllib.config.validation import info_entry
from helm_rllib.rllib.connectors import BonusRecords, OutputsToNumpy, PolicyInputs
from helm_rllib.rllib.context import RunContext
from helm_rllib.rllib.halves import HalvedRunner
from helm_rllib.rllib.impala import impala_config
from helm_rllib.rllib.module import AgentModule
from helm_rllib.rllib.ppo import ppo_config
from helm_rllib.rllib.r2d2 import r2d2_config
from helm_rllib.rllib.runner import RecordOutcomes, Runner, TrainingEnv

# By default RLlib drops the samples of a runner that takes over 60 s, and trains on.
# Our limit allows for a wait at a full pool, and passing it ends the run.
MAX_SAMPLE_SECONDS = 3600.0
_ALGORITHMS = {"ppo": ppo_config, "impala": impala_config, "r2d2": r2d2_config}


def _env_to_module(context: RunContext, env: Any, spaces: Any, device: Any) -> list[ConnectorV2]:
    return [PolicyInputs(context, device), *([BonusRecords()] if context.spec.has_bonus else [])]


def rllib_config(context: RunContext) -> Any:
    spec, experiment = context.spec, context.spec.experiment
    algorithm, resources = experiment.algorithm, experiment.resources
    is_halved = resources.overlap and context.pool is not None
    env = {"settings": experiment.env, "task": spec.task, "spec": spec.env_spec}
    return (
        _ALGORITHMS[algorithm.name](experiment)
        .environment(TrainingEnv, env_config=env | {"reads": info_entry(experiment)})
        .env_runners(
            env_runner_cls=HalvedRunner if is_halved else Runner,
            num_env_runners=resources.env_runners,
            num_envs_per_env_runner=resources.envs_per_runner // (2 if is_halved else 1),
            num_cpus_per_env_runner=resources.cpus_per_runner,
            rollout_fragment_length=algorithm.rollout_length,
            sample_timeout_s=MAX_SAMPLE_SECONDS,
            env_to_module_connector=functools.partial(_env_to_module, context),
            module_to_env_connector=lambda env, spaces: OutputsToNumpy(),
            add_default_connectors_to_env_to_module_pipeline=False,
            add_default_connectors_to_module_to_env_pipeline=False,
        )
        .learners(
            num_learners=resources.learners,
            num_cpus_per_learner=resources.cpus_per_learner,
            num_gpus_per_learner=resources.gpus_per_learner,
            add_default_connectors_to_learner_pipeline=False,
            learner_config_dict={"experiment": experiment},
        )
        .training(
            lr=algorithm.learning_rate,
            gamma=algorithm.gamma,
            train_batch_size_per_learner=experiment.batch_size // max(1, resources.learners),
            grad_clip=algorithm.max_gradient_norm,
        )
        .rl_module(rl_module_spec=RLModuleSpec(AgentModule, model_config={"agent": spec}))
        .callbacks(RecordOutcomes)
        .framework("torch", torch_skip_nan_gradients=True)  # skips RLlib's two checks; our learner makes its own
        .fault_tolerance(restart_failed_env_runners=True, env_runner_health_probe_timeout_s=5.0)
        .debugging(seed=experiment.seed, log_sys_usage=False)
    )
