"""RLlib's PPO, configured from an experiment."""

import functools
import math
import os
from dataclasses import asdict
from typing import Any

from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from helm_rllib.config.schema import EpisodicExploration, Experiment
from helm_rllib.training.connectors import EpisodicBonus, OutputsToNumpy, PolicyInputs
from helm_rllib.training.learner import PPOLearner
from helm_rllib.training.module import AgentModule
from helm_rllib.training.ppo_batch import PPOBatch
from helm_rllib.training.runner import RecordOutcomes, Runner, TrainingEnv
from helm_rllib.training.wiring import Wiring

# By default RLlib drops the samples of a runner that takes over 60 s, and trains on.
# Our limit allows for a wait at a full pool, and passing it ends the run.
MAX_SAMPLE_SECONDS = 3600.0


class FolderlessPPO(PPO):
    """PPO for our own runs: it makes no folder in ~/ray_results, and notes which runners were replaced."""

    def _setup_logdir(self) -> None:
        self._logdir = os.getcwd()
        self.replaced: list[int] = []

    def restore_env_runners(self, env_runner_group: Any) -> list[int]:
        restored: list[int] = super().restore_env_runners(env_runner_group)
        self.replaced += restored
        return restored


def _env_to_module(wiring: Wiring, env: Any, spaces: Any, device: Any) -> list[ConnectorV2]:
    exploration = wiring.blueprint.experiment.exploration
    connectors: list[ConnectorV2] = [PolicyInputs(wiring, device)]
    if isinstance(exploration, EpisodicExploration):
        connectors.append(EpisodicBonus(exploration.neighbours, exploration.capacity))
    return connectors


def _learner_connector(experiment: Experiment, observation_space: Any, action_space: Any) -> ConnectorV2:
    return PPOBatch(experiment.algorithm, experiment.exploration, experiment.sequence_length)


def ppo_config(wiring: Wiring) -> PPOConfig:
    blueprint, experiment = wiring.blueprint, wiring.blueprint.experiment
    ppo, resources, env = experiment.algorithm, experiment.resources, experiment.env
    return (
        PPOConfig()
        .environment(TrainingEnv, env_config={"settings": env, "task": blueprint.task, "spec": blueprint.env_spec})
        .env_runners(
            env_runner_cls=Runner,
            num_env_runners=resources.env_runners,
            num_envs_per_env_runner=resources.envs_per_runner,
            num_cpus_per_env_runner=resources.cpus_per_runner,
            rollout_fragment_length=ppo.rollout_length,
            sample_timeout_s=MAX_SAMPLE_SECONDS,
            env_to_module_connector=functools.partial(_env_to_module, wiring),
            module_to_env_connector=lambda env, spaces: OutputsToNumpy(),
            add_default_connectors_to_env_to_module_pipeline=False,
            add_default_connectors_to_module_to_env_pipeline=False,
        )
        .learners(
            learner_class=PPOLearner,
            learner_connector=functools.partial(_learner_connector, experiment),
            add_default_connectors_to_learner_pipeline=False,
            learner_config_dict={"settings": ppo, "env_steps": experiment.env_steps},
        )
        .training(
            lr=ppo.learning_rate,
            gamma=ppo.gamma,
            lambda_=ppo.gae_lambda,
            train_batch_size_per_learner=experiment.batch_size,
            minibatch_size=experiment.batch_size // experiment.sequence_length // ppo.minibatches,  # in rows
            num_epochs=ppo.epochs,
            clip_param=ppo.clip_range,
            entropy_coeff=ppo.entropy_coefficient,
            vf_loss_coeff=ppo.value_coefficient,
            vf_clip_param=math.inf,  # RLlib's default drops the gradient of every squared error above 10
            use_kl_loss=False,
            kl_coeff=0.0,
            grad_clip=ppo.max_gradient_norm,
        )
        .rl_module(rl_module_spec=RLModuleSpec(AgentModule, model_config={"policy": asdict(blueprint.policy)}))
        .callbacks(RecordOutcomes)
        .framework("torch", torch_skip_nan_gradients=True)  # skips RLlib's two checks; our learner makes its own
        .fault_tolerance(restart_failed_env_runners=True, env_runner_health_probe_timeout_s=5.0)
        .debugging(seed=experiment.seed, log_sys_usage=False)
    )
