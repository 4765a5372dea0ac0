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
from helm_rllib.config.algorithms import PPOSettings
from helm_rllib.networks.moments import sums_of
from helm_rllib.rllib import collectives
from helm_rllib.rllib.connectors import Batch, Episodes
from helm_rllib.rllib.module import AgentModule


def pack(steps: Mapping[str, np.ndarray], length: int, order: np.ndarray) -> dict[str, np.ndarray]:
    """[N, ...] -> [rows, length, ...] with the rows in `order`. The last row is filled up with the last step."""
    last = len(next(iter(steps.values()))) - 1
    index = np.minimum(order[:, None] * length + np.arange(length), last)
    return {name: array[index] for name, array in steps.items()}


class PPOBatch:
    """Episodes are laid end to end and cut into rows of `sequence_length`; `restart` marks where each begins.

    The frames stay out of the batch, which RLlib copies twice an epoch. The module holds the distinct ones.
    """

    def __init__(self, settings: PPOSettings, sequence_length: int):
        self._settings, self._length, self._returns = settings, sequence_length, DiscountedReturns(settings.gamma)

    def __call__(self, module: AgentModule, episodes: Episodes, rewards: np.ndarray) -> Batch:
        policy, device = module.policy, module.returns.mean.device
        rewards = self._conditioned(module, episodes, rewards)

        def tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
            return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}

        def column(name: str) -> np.ndarray:
            return np.concatenate([episode.get_extra_model_outputs(name) for episode in episodes])

        pieces = [episode.get_observations() for episode in episodes]  # each has one more than it has steps
        inputs = {name: np.concatenate([piece[name][:-1] for piece in pieces]) for name in policy.spec.inputs}
        with policy.acting():
            _, last_values, _ = policy.step(tensors({k: np.stack([p[k][-1] for p in pieces]) for k in inputs}))

        values, ends = column(Columns.VF_PREDS), np.cumsum([len(episode) for episode in episodes])
        ppo = self._settings
        finals = [
            0.0 if episode.is_terminated or (episode.is_truncated and not ppo.bootstrap_time_limits) else last
            for episode, last in zip(episodes, last_values[:, 0].tolist(), strict=True)
        ]
        shares = zip(np.split(rewards, ends[:-1]), np.split(values, ends[:-1]), finals, strict=True)
        advantages = np.concatenate([advantages_of(*share, ppo.gamma, ppo.gae_lambda) for share in shares])
        columns = {
            Columns.ACTIONS: np.concatenate([episode.get_actions() for episode in episodes]),
            Columns.ACTION_LOGP: column(Columns.ACTION_LOGP),
            Columns.ACTION_DIST_INPUTS: column(Columns.ACTION_DIST_INPUTS),
            Columns.VALUE_TARGETS: (advantages + values).astype(np.float32),
            Columns.ADVANTAGES: ((advantages - advantages.mean()) / (advantages.std() + 1e-8)).astype(np.float32),
        }
        inputs |= policy.spec.input_ids(inputs)
        for name, entry in policy.spec.encoded.items():
            if entry.kind == "image":
                examples = np.unique(inputs[f"{name}_id"], return_index=True)[1]
                module.tables[f"{name}_table"] = torch.as_tensor(inputs.pop(name)[examples], device=device)
        inputs["restart"] = np.isin(np.arange(ends[-1]), ends)

        order = np.random.permutation(-(-ends[-1] // self._length))  # RLlib seeds and shuffles with this generator
        batch = pack(columns, self._length, order)
        batch[Columns.LOSS_MASK] = order[:, None] * self._length + np.arange(self._length) < ends[-1]
        return {**tensors(batch), Columns.OBS: tensors(pack(inputs, self._length, order))}

    def _conditioned(self, module: AgentModule, episodes: Episodes, rewards: np.ndarray) -> np.ndarray:
        if self._settings.normalise_rewards:
            pieces = np.split(rewards, np.cumsum([len(episode) for episode in episodes])[:-1])
            returns = self._returns([(episode.id_, piece) for episode, piece in zip(episodes, pieces, strict=True)])
            module.returns.add(collectives.total(sums_of(torch.from_numpy(returns))))
            rewards = rewards / float(module.returns.std)
        return rewards.clip(-limit, limit) if (limit := self._settings.reward_clip) else rewards
