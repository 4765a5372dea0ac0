"""From sampled episodes to PPO's training batch.

It replaces RLlib's default learner connectors, which run the network over the whole batch again, let a dummy
row per episode into the advantage statistics, pad every episode to whole sequences, and leave the first
epoch unshuffled.
"""

from collections.abc import Mapping

import numpy as np
import torch
from ray.rllib.core.columns import Columns

from helm_rllib.algorithms.discounted_returns import DiscountedReturns
from helm_rllib.algorithms.gae import advantages_of
from helm_rllib.algorithms.rows import aligned_rows
from helm_rllib.config.algorithms import PPOSettings
from helm_rllib.networks.moments import sums_of
from helm_rllib.rllib import collectives
from helm_rllib.rllib.connectors import Batch, Episodes
from helm_rllib.rllib.module import BONUS_VALUES, AgentModule
from helm_rllib.rllib.rewards import Rewards

BONUS_TARGETS = "bonus_targets"


class PPOBatch:
    """A row has `sequence_length` steps, of one or more pieces of episodes; `restart` marks where each begins.

    The frames stay out of the batch, which RLlib copies twice an epoch. The module holds the distinct ones.
    """

    def __init__(self, settings: PPOSettings, sequence_length: int):
        self._settings, self._length, self._returns = settings, sequence_length, DiscountedReturns(settings.gamma)

    def __call__(self, module: AgentModule, episodes: Episodes, rewards: Rewards) -> Batch:
        policy, device = module.policy, module.returns.mean.device
        deviation = self._deviation(module, episodes, rewards.total)
        first_head = (rewards.task / rewards.unit if module.weighting else rewards.total) / deviation
        if limit := self._settings.reward_clip:
            first_head = first_head.clip(-limit, limit)

        def tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
            return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}

        def column(name: str) -> np.ndarray:
            return np.concatenate([episode.get_extra_model_outputs(name) for episode in episodes])

        pieces = [episode.get_observations() for episode in episodes]  # each has one more than it has steps
        inputs = {name: np.concatenate([piece[name][:-1] for piece in pieces]) for name in policy.spec.inputs}
        with policy.acting():
            _, last_values, _ = policy.step(tensors({k: np.stack([p[k][-1] for p in pieces]) for k in inputs}))

        values = column(Columns.VF_PREDS)
        advantages = self._advantages(episodes, first_head, values, last_values[:, 0].tolist())
        columns = {
            Columns.ACTIONS: np.concatenate([episode.get_actions() for episode in episodes]),
            Columns.ACTION_LOGP: column(Columns.ACTION_LOGP),
            Columns.ACTION_DIST_INPUTS: column(Columns.ACTION_DIST_INPUTS),
            Columns.VALUE_TARGETS: (advantages + values).astype(np.float32),
        }
        if module.weighting:
            values = column(BONUS_VALUES)
            last = (last_values[:, 1].cpu().numpy() * rewards.bonus_carries).tolist()
            of_bonus = self._advantages(episodes, rewards.bonus, values, last)
            columns[BONUS_TARGETS] = (of_bonus + values).astype(np.float32)
            advantages = advantages + rewards.scale / deviation * of_bonus
        columns[Columns.ADVANTAGES] = ((advantages - advantages.mean()) / (advantages.std() + 1e-8)).astype(np.float32)
        inputs |= policy.spec.input_ids(inputs)
        for name, entry in policy.spec.encoded.items():
            if entry.kind == "image":
                examples = np.unique(inputs[f"{name}_id"], return_index=True)[1]
                module.tables[f"{name}_table"] = torch.as_tensor(inputs.pop(name)[examples], device=device)

        rows = aligned_rows([len(episode) for episode in episodes], self._length)
        order = np.random.permutation(len(rows.places))  # RLlib seeds and shuffles with this generator
        places = rows.places[order]
        batch = {name: array[places] for name, array in columns.items()} | {Columns.LOSS_MASK: rows.is_step[order]}
        observations = {name: array[places] for name, array in inputs.items()} | {"restart": rows.restart[order]}
        return {**tensors(batch), Columns.OBS: tensors(observations)}

    def _advantages(self, episodes: Episodes, rewards: np.ndarray, values: np.ndarray, last: list[float]) -> np.ndarray:
        ppo = self._settings
        finals = [
            0.0 if episode.is_terminated or (episode.is_truncated and not ppo.bootstrap_time_limits) else value
            for episode, value in zip(episodes, last, strict=True)
        ]
        shares = zip(_by_episode(rewards, episodes), _by_episode(values, episodes), finals, strict=True)
        return np.concatenate([advantages_of(*share, ppo.gamma, ppo.gae_lambda) for share in shares])

    def _deviation(self, module: AgentModule, episodes: Episodes, rewards: np.ndarray) -> float:
        """What `normalise_rewards` divides by."""
        if not self._settings.normalise_rewards:
            return 1.0
        pieces = zip(episodes, _by_episode(rewards, episodes), strict=True)
        returns = self._returns([(episode.id_, piece) for episode, piece in pieces])
        module.returns.add(collectives.total(sums_of(torch.from_numpy(returns))))
        return float(module.returns.std)


def _by_episode(column: np.ndarray, episodes: Episodes) -> list[np.ndarray]:
    return np.split(column, np.cumsum([len(episode) for episode in episodes])[:-1])
