"""IMPALA, with a value head for the task's reward and another for the bonus."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from ray.rllib.algorithms import impala
from ray.rllib.core.columns import Columns
from torch import Tensor

from helm_rllib.agent.policy import PolicySpec
from helm_rllib.algorithms.rows import aligned_rows, consecutive_rows
from helm_rllib.algorithms.vtrace import vtrace
from helm_rllib.config import algorithms
from helm_rllib.config.schema import Experiment
from helm_rllib.rllib.algorithm import AgentAlgorithm
from helm_rllib.rllib.connectors import Batch, Episodes
from helm_rllib.rllib.learner import AgentLearner
from helm_rllib.rllib.rewards import Rewards

Columnar = dict[str, np.ndarray]


def concatenate_episodes(
    policy: PolicySpec, episodes: Episodes, rewards: np.ndarray, gamma: float
) -> tuple[Columnar, Columnar]:
    """The policy's inputs and the steps' columns, end to end. A piece's last observation has a place, but no step."""
    pieces = [episode.get_observations() for episode in episodes]
    inputs = {name: np.concatenate([piece[name] for piece in pieces]) for name in policy.inputs}
    ends = np.cumsum([len(episode) for episode in episodes])
    discounts = np.full(ends[-1], gamma, np.float32)
    discounts[ends[[episode.is_terminated for episode in episodes]] - 1] = 0
    steps = {
        Columns.ACTIONS: np.concatenate([episode.get_actions() for episode in episodes]),
        Columns.ACTION_LOGP: np.concatenate([each.get_extra_model_outputs(Columns.ACTION_LOGP) for each in episodes]),
        Columns.REWARDS: rewards.astype(np.float32),
        "discounts": discounts,
    }
    steps = {name: np.insert(column, ends, 0, axis=0) for name, column in steps.items()}
    return inputs | policy.input_ids(inputs), steps


class ImpalaLearner(AgentLearner):
    def batches(self, episodes: Episodes, rewards: Rewards) -> Iterator[Batch]:
        settings = cast(algorithms.IMPALASettings, self.experiment.algorithm)
        # Under `auto` the weight moves quickly, so it is put on the advantages, and the values are free of it.
        in_reward, self._bonus_weight = (1.0, rewards.scale) if self.agent.weighting else (rewards.scale, 1.0)
        self._barrier = rewards.barrier
        heads = [rewards.task / rewards.unit, in_reward * rewards.bonus][: self.agent.policy.value_heads]
        inputs, steps = concatenate_episodes(
            self.agent.policy.spec, episodes, np.stack(heads, axis=1), self.config.gamma
        )
        lengths = [len(episode) for episode in episodes]
        steps["discounts"] = np.stack([steps["discounts"]] * len(heads), axis=1)
        if self.agent.weighting:
            steps["discounts"][np.cumsum(np.add(lengths, 1)) - 2, 1] *= rewards.bonus_carries
        if self.agent.policy.core:
            rows = aligned_rows(lengths, settings.rollout_length, bootstrap=True)
        else:
            rows = consecutive_rows(lengths, settings.rollout_length)
        updates = self.experiment.batch_size // (settings.batch_size * settings.rollout_length)
        count = len(rows.places)
        for part in np.array_split(np.resize(np.random.permutation(count), max(updates, count)), updates):
            places = rows.places[part]
            batch = {name: column[places[:, :-1]] for name, column in steps.items()}
            batch[Columns.LOSS_MASK] = rows.is_step[part, :-1]
            observations = {name: x[places] for name, x in inputs.items()} | {"restart": rows.restart[part]}
            yield {**self.tensors(batch), Columns.OBS: self.tensors(observations)}

    def compute_loss_for_module(self, *, batch: Batch, fwd_out: Batch, **_: Any) -> Tensor:
        settings, real = cast(algorithms.IMPALASettings, self.experiment.algorithm), batch[Columns.LOSS_MASK]
        distribution = self.agent.distributions.from_logits(fwd_out[Columns.ACTION_DIST_INPUTS][:, :-1])
        taken = distribution.logp(batch[Columns.ACTIONS])
        ratios = torch.where(real, (taken.detach() - batch[Columns.ACTION_LOGP]).exp(), 0)
        values = fwd_out[Columns.VF_PREDS]  # [B, T + 1, heads]
        by_time = (values, batch[Columns.REWARDS], batch["discounts"], ratios[..., None])
        v, r, discounts, rhos = (x.transpose(0, 1) for x in by_time)
        targets, advantages = (each.transpose(0, 1) for each in vtrace(v, r, discounts, rhos))

        def mean(per_step: Tensor) -> Tensor:
            return per_step[real].sum() / real.sum().clamp_min(1)

        advantage = advantages[..., 0] + self._bonus_weight * advantages[..., 1:].sum(dim=-1)
        policy_loss = -mean(taken * advantage)
        value_loss = mean((values[:, :-1] - targets).square().sum(dim=-1)) / 2
        entropy = mean(distribution.entropy())
        self.log(policy_loss=policy_loss, value_loss=value_loss, entropy=entropy, policy_lag=mean((ratios - 1).abs()))
        weighted = settings.policy_coefficient * policy_loss + self.config.vf_loss_coeff * value_loss
        if self._barrier:  # its weight is for advantages of size 1, as PPO's are
            weighted = weighted - self._barrier * mean(advantage.square()).sqrt() * mean(distribution.uniform_logp())
        return torch.as_tensor(weighted - self.entropy_coefficient * entropy)


class IMPALA(AgentAlgorithm, impala.IMPALA):
    pass


def impala_config(experiment: Experiment) -> Any:
    settings = cast(algorithms.IMPALASettings, experiment.algorithm)
    return (
        impala.IMPALAConfig(IMPALA)
        .learners(learner_class=ImpalaLearner)
        .training(entropy_coeff=settings.entropy_coefficient, vf_loss_coeff=settings.value_coefficient)
        .reporting(min_time_s_per_iteration=0)
    )
