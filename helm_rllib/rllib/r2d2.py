"""R2D2's learner. Each keeps the replay of its own envs, so no sequence or priority crosses a process."""

import hashlib
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from torch import Tensor

from helm_rllib.agent.policy import Policy
from helm_rllib.algorithms.q_learning import priorities, td_errors
from helm_rllib.algorithms.replay import Sample, SequenceReplay
from helm_rllib.config import algorithms
from helm_rllib.config.schema import Experiment
from helm_rllib.errors import UserError
from helm_rllib.launch.ray_internals import node_memory
from helm_rllib.rllib import collectives
from helm_rllib.rllib.algorithm import AgentAlgorithm
from helm_rllib.rllib.connectors import Batch, Episodes
from helm_rllib.rllib.internals import leave_runners_unsynced
from helm_rllib.rllib.learner import AgentLearner
from helm_rllib.rllib.module import Q_VALUES, AgentModule
from helm_rllib.rllib.replay_size import entry_bytes, replay_entries
from helm_rllib.rllib.rewards import Rewards
from helm_rllib.seeding import Stream, derive_seed

_MAX_MEMORY_SHARE = 0.8


def _lasting_ids(rows: np.ndarray) -> np.ndarray:
    """As `input_ids`, but equal across batches."""
    return np.frombuffer(b"".join(hashlib.sha256(row.tobytes()).digest()[:8] for row in rows), np.int64)


def burn_in(
    policy: Policy, earlier: dict[str, Tensor], inputs: dict[str, Tensor], burn_ins: Tensor
) -> dict[str, Tensor]:
    """`inputs`, with the state that `policy` reaches over `earlier` from the stored one. No gradient goes there."""
    lead = next(iter(earlier.values())).shape[1]
    if not lead:
        return inputs
    with policy.acting():
        restart = torch.arange(lead, device=burn_ins.device) <= lead - burn_ins[:, None]
        state = policy(earlier | {"restart": restart})[2]
    return inputs | {"state": torch.where(burn_ins[:, None] > 0, state, inputs["state"][:, 0])[:, None]}


class R2D2Learner(AgentLearner):
    def build(self) -> None:
        super().build()
        self._settings = settings = cast(algorithms.R2D2Settings, self.experiment.algorithm)
        policy = self.agent.policy.spec
        entries = replay_entries(self.experiment, settings)
        size, memory = collectives.on_this_node() * entries * entry_bytes(policy), node_memory()
        if size > _MAX_MEMORY_SHARE * memory:
            raise UserError(
                f"the replay would grow to {size / 1e9:.3g} GB, and the learner's node has {memory / 1e9:.3g} GB; "
                "lower algorithm.replay_steps"
            )
        lead = settings.burn_in if policy.core else 0  # a frozen memory's history is stored with the step
        self.replay = SequenceReplay(entries, settings.sequence_length, settings.stride, lead)
        self._owed = 0.0  # steps to train on

    def batches(self, episodes: Episodes, rewards: Rewards) -> Iterator[Batch]:
        settings = self._settings
        self.replay.env_steps = self.env_steps
        self._remember(episodes, rewards)
        if self.agent.policy.bonus_actor:
            self.agent.policy.bonus_weight.fill_(rewards.scale)
        fresh, stored, empty = collectives.total([len(rewards.task), self.replay.steps, len(self.replay) == 0]).tolist()
        self.log(replay_sequences=collectives.total([len(self.replay)]))
        if stored < settings.learning_starts or empty:
            return
        self._owed += settings.replay_ratio * fresh
        generator = np.random.default_rng(
            derive_seed(self.experiment.seed, Stream.REPLAY, self.env_steps, collectives.rank())
        )
        while self._owed > 0:
            count = settings.batch_size // collectives.count()
            sample = self.replay.sample(count, settings.priority_exponent, settings.importance_exponent, generator)
            self._owed -= float(collectives.total([sample.real.sum()]))
            yield self.batch_of(sample, rewards.scale, rewards.unit)
            self.replay.set_priorities(sample.rows, self._priorities.cpu().numpy())
            self.agent.target.count_update(self.agent.policy, settings.target_update_period)

    def batch_of(self, sample: Sample, bonus_scale: float, unit: float = 1.0) -> Batch:
        """The bonus gets today's scale, so that a decay reaches old steps too."""
        batch = self.tensors({**sample.steps, Columns.LOSS_MASK: sample.real, "weights": sample.weights})
        task = batch[Columns.REWARDS] / unit
        bonus = batch.pop("bonus")
        by_head = [task, bonus] if self.agent.policy.bonus_actor else [task + bonus_scale * bonus]
        batch[Columns.REWARDS] = torch.stack(by_head, dim=-1)
        stored = (
            self.tensors(sample.earlier),
            self.tensors(sample.inputs),
            torch.tensor(sample.burn_ins, device=self.device),
        )
        target = self.agent.target.policy
        with target.acting():
            batch["target_q"] = target.q_by_head(burn_in(target, *stored)).movedim(0, -1)
        return {**batch, Columns.OBS: burn_in(self.agent.policy, *stored)}

    def compute_loss_for_module(self, *, batch: Batch, fwd_out: Batch, **_: Any) -> Tensor:
        policy = self.agent.policy
        real = batch[Columns.LOSS_MASK]

        def mixed(by_head: Tensor) -> Tensor:
            return by_head[0] + policy.bonus_weight * by_head[1] if policy.bonus_actor else by_head[0]

        online = mixed(fwd_out[Q_VALUES])
        errors = torch.stack(
            [
                td_errors(
                    q,
                    batch["target_q"][..., head],
                    batch[Columns.ACTIONS],
                    batch[Columns.REWARDS][..., head],
                    batch["bonus_discounts" if head else "discounts"],
                    real,
                    self._settings.n_step,
                    greedy=online.argmax(dim=2),
                )
                for head, q in enumerate(fwd_out[Q_VALUES])
            ]
        )
        self._priorities = priorities(mixed(errors), real, self._settings.priority_mix)
        loss: Tensor = (batch["weights"] * errors.square().sum(dim=(0, 2))).mean() / 2
        self.log(value_loss=loss, q_value=online[:, :-1].amax(dim=2)[real].mean())
        return loss

    def _remember(self, episodes: Episodes, rewards: Rewards) -> None:
        policy, end = self.agent.policy.spec, 0
        for number, episode in enumerate(episodes):
            span = slice(end, end + len(episode))
            end = span.stop
            observations = episode.get_observations()
            inputs = {name: observations[name] for name in policy.inputs}
            inputs |= {f"{name}_id": _lasting_ids(inputs[name]) for name in policy.repeating}
            discounts = np.full(len(episode), self.config.gamma, np.float32)
            discounts[-1] *= not episode.is_terminated
            steps = {
                Columns.ACTIONS: episode.get_actions().astype(np.int64),
                Columns.REWARDS: rewards.task[span].astype(np.float32),
                "bonus": rewards.bonus[span].astype(np.float32),
                "discounts": discounts,
            }
            if policy.has_bonus_value:
                steps["bonus_discounts"] = np.append(discounts[:-1], discounts[-1:] * rewards.bonus_carries[number])
            self.replay.add(episode.id_, inputs, steps, episode.is_done)


class R2D2Config(AlgorithmConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or R2D2)
        self.exploration_config: dict[str, Any] = {}
        leave_runners_unsynced(self)

    def get_default_rl_module_spec(self) -> Any:
        return RLModuleSpec(AgentModule)

    def get_default_learner_class(self) -> type:
        return R2D2Learner


class R2D2(AgentAlgorithm):
    @classmethod
    def get_default_config(cls) -> R2D2Config:
        return R2D2Config()


def r2d2_config(_experiment: Experiment) -> Any:
    """Its settings reach the learner and the runners with the experiment."""
    return R2D2Config()
