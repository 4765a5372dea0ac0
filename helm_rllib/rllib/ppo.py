"""RLlib's PPO loss and minibatch loop, on our batch."""

import math
from collections.abc import Iterator
from typing import Any, cast

from ray.rllib.algorithms import ppo
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.utils.schedules.scheduler import Scheduler
from torch import Tensor

from helm_rllib.config import algorithms
from helm_rllib.config.schema import Experiment
from helm_rllib.rllib.algorithm import AgentAlgorithm
from helm_rllib.rllib.connectors import Batch, Episodes
from helm_rllib.rllib.learner import AgentLearner
from helm_rllib.rllib.ppo_batch import BONUS_TARGETS, PPOBatch
from helm_rllib.rllib.rewards import Rewards


class PPOLearner(AgentLearner, PPOTorchLearner):
    def build(self) -> None:
        super().build()
        self._settings = cast(algorithms.PPOSettings, self.experiment.algorithm)
        self._batch_of = PPOBatch(self._settings, self.experiment.sequence_length)

    def batches(self, episodes: Episodes, rewards: Rewards) -> Iterator[Batch]:
        if self._settings.final_entropy_coefficient is not None:
            self.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID] = Scheduler(
                fixed_value_or_schedule=self.entropy_coefficient, framework="torch", device=self.device
            )
        self._barrier = rewards.barrier
        yield self._batch_of(self.agent, episodes, rewards)
        if self._settings.normalise_rewards:
            self.log(return_std=self.agent.returns.std)
        theirs = {"policy_loss": "policy_loss", "value_loss": "vf_loss", "entropy": "entropy"}
        self.log(**{name: self.metrics.peek((DEFAULT_MODULE_ID, key)) for name, key in theirs.items()})

    def compute_loss_for_module(self, *, batch: Batch, fwd_out: Batch, **kwargs: Any) -> Tensor:
        if self._settings.standardise_advantages == "minibatch":
            real = batch[Columns.ADVANTAGES][batch[Columns.LOSS_MASK]]
            if len(real) > 1:
                batch = {**batch, Columns.ADVANTAGES: (batch[Columns.ADVANTAGES] - real.mean()) / (real.std() + 1e-8)}
        loss: Tensor = super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **kwargs)
        return loss + self._exploration_loss(batch, fwd_out) if self.agent.weighting else loss

    def _exploration_loss(self, batch: Batch, fwd_out: Batch) -> Tensor:
        """The error of the bonus's value head, and the barrier that keeps every action alive."""
        real = batch[Columns.LOSS_MASK]
        value_loss = (fwd_out[Columns.VF_PREDS][..., 1] - batch[BONUS_TARGETS])[real].square().mean()
        alive = self.agent.distributions.from_logits(fwd_out[Columns.ACTION_DIST_INPUTS]).uniform_logp()[real].mean()
        self.log(bonus_value_loss=value_loss)
        loss: Tensor = self._settings.value_coefficient * value_loss - self._barrier * alive
        return loss


class PPO(AgentAlgorithm, ppo.PPO):
    is_on_policy = True


def ppo_config(experiment: Experiment) -> Any:
    settings, learners = cast(algorithms.PPOSettings, experiment.algorithm), max(1, experiment.resources.learners)
    return (
        ppo.PPOConfig(PPO)
        .learners(learner_class=PPOLearner)
        .training(
            lambda_=settings.gae_lambda,
            minibatch_size=experiment.batch_size // learners // experiment.sequence_length // settings.minibatches,
            num_epochs=settings.epochs,
            clip_param=settings.clip_range,
            entropy_coeff=settings.entropy_coefficient,
            vf_loss_coeff=settings.value_coefficient,
            vf_clip_param=math.inf,  # RLlib's default drops the gradient of every squared error above 10
            use_kl_loss=False,
            kl_coeff=0.0,
        )
    )
