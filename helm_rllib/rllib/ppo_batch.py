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
from helm_rllib.rllib.module import AgentModule


class PPOBatch:
    """A row has `sequence_length` steps, of one or more pieces of episodes; `restart` marks where each begins.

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

        rows = aligned_rows([len(episode) for episode in episodes], self._length)
        order = np.random.permutation(len(rows.places))  # RLlib seeds and shuffles with this generator
        places = rows.places[order]
        batch = {name: array[places] for name, array in columns.items()} | {Columns.LOSS_MASK: rows.is_step[order]}
        observations = {name: array[places] for name, array in inputs.items()} | {"restart": rows.restart[order]}
        return {**tensors(batch), Columns.OBS: tensors(observations)}

    def _conditioned(self, module: AgentModule, episodes: Episodes, rewards: np.ndarray) -> np.ndarray:
        if self._settings.normalise_rewards:
            pieces = np.split(rewards, np.cumsum([len(episode) for episode in episodes])[:-1])
            returns = self._returns([(episode.id_, piece) for episode, piece in zip(episodes, pieces, strict=True)])
            module.returns.add(collectives.total(sums_of(torch.from_numpy(returns))))
            rewards = rewards / float(module.returns.std)
        return rewards.clip(-limit, limit) if (limit := self._settings.reward_clip) else rewards
