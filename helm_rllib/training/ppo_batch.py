"""From sampled episodes to PPO's training batch.

It replaces RLlib's default learner connectors, which run the network over the whole batch again, let a dummy
row per episode into the advantage statistics, pad every episode to whole sequences, and leave the first
epoch unshuffled.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns

from helm_rllib.agent.policy import input_ids
from helm_rllib.config.schema import PPO, EpisodicExploration, NoExploration
from helm_rllib.exploration.episodic import decayed_scale
from helm_rllib.training.connectors import BONUS, Batch, Episodes
from helm_rllib.training.reward_scale import DiscountedReturns


def advantages_of(
    rewards: np.ndarray, values: np.ndarray, last_value: float, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Generalised advantage estimation (Schulman et al., 2016) over one piece of an episode. [T], [T] -> [T]."""
    errors = (rewards + gamma * np.append(values[1:], last_value) - values).tolist()
    for t in reversed(range(len(errors) - 1)):
        errors[t] += gamma * gae_lambda * errors[t + 1]
    return np.array(errors)


def pack(steps: Mapping[str, np.ndarray], length: int, order: np.ndarray) -> dict[str, np.ndarray]:
    """[N, ...] -> [rows, length, ...] with the rows in `order`. The last row is filled up with the last step."""
    last = len(next(iter(steps.values()))) - 1
    index = np.minimum(order[:, None] * length + np.arange(length), last)
    return {name: array[index] for name, array in steps.items()}


class PPOBatch(ConnectorV2):
    """Episodes are laid end to end and cut into rows of `sequence_length`; `restart` marks where each begins."""

    def __init__(self, settings: PPO, exploration: NoExploration | EpisodicExploration, sequence_length: int):
        super().__init__()
        self._settings, self._exploration, self._length = settings, exploration, sequence_length
        self._returns = DiscountedReturns(settings.gamma)
        self.env_steps = 0  # set by the learner before each batch

    def __call__(self, *, rl_module: Any, episodes: Episodes, metrics: Any = None, **_: Any) -> Batch:
        module = rl_module[DEFAULT_MODULE_ID].unwrapped()
        device = module.bonus.mean_distance.device

        def tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
            return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}

        def column(name: str) -> np.ndarray:
            return np.concatenate([episode.get_extra_model_outputs(name) for episode in episodes])

        pieces = [episode.get_observations() for episode in episodes]  # each has one more than it has steps
        inputs = {name: np.concatenate([piece[name][:-1] for piece in pieces]) for name in pieces[0]}
        with torch.no_grad():
            _, last_values, _ = module.policy.step(tensors({k: np.stack([p[k][-1] for p in pieces]) for k in inputs}))

        rewards, sizes = self._rewards(module, episodes)
        if metrics:
            metrics.log_dict({name: float(size) for name, size in sizes.items()}, key=DEFAULT_MODULE_ID, window=1)

        values, ends = column(Columns.VF_PREDS), np.cumsum([len(episode) for episode in episodes])
        ppo = self._settings
        finals = [
            0.0 if episode.is_terminated or (episode.is_truncated and not ppo.bootstrap_time_limits) else last
            for episode, last in zip(episodes, last_values.tolist(), strict=True)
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
        inputs |= input_ids(inputs)
        inputs["restart"] = np.isin(np.arange(ends[-1]), ends)

        order = np.random.permutation(-(-ends[-1] // self._length))  # RLlib seeds and shuffles with this generator
        batch = pack(columns, self._length, order)
        batch[Columns.LOSS_MASK] = order[:, None] * self._length + np.arange(self._length) < ends[-1]
        return {DEFAULT_MODULE_ID: {**tensors(batch), Columns.OBS: tensors(pack(inputs, self._length, order))}}

    def _rewards(self, module: Any, episodes: Episodes) -> tuple[np.ndarray, dict[str, float]]:
        """What the learner trains on, and the sizes to log. The bonus is in the task reward's own units."""
        rewards = np.concatenate([episode.get_rewards() for episode in episodes])
        sizes = {"reward_per_step": rewards.mean()}
        if isinstance(self._exploration, EpisodicExploration):
            bonuses, sums, counts = np.concatenate([episode.get_extra_model_outputs(BONUS) for episode in episodes]).T
            module.bonus.add(sums.sum(), int(counts.sum()))
            scale = decayed_scale(self._exploration.bonus_scale, self._exploration.decay_steps, self.env_steps)
            rewards = rewards + scale * bonuses
            sizes |= {"bonus_scale": scale, "bonus_per_step": scale * bonuses.mean()}
        if self._settings.normalise_rewards:
            pieces = np.split(rewards, np.cumsum([len(episode) for episode in episodes])[:-1])
            module.returns.add(self._returns([(each.id_, piece) for each, piece in zip(episodes, pieces, strict=True)]))
            rewards, sizes["return_std"] = rewards / module.returns.std, module.returns.std
        if limit := self._settings.reward_clip:
            rewards = rewards.clip(-limit, limit)
        return rewards, sizes
