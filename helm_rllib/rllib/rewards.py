"""From fresh episodes to the two rewards that every algorithm trains on. The bonus's networks learn on the way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from helm_rllib.config.schema import Experiment
from helm_rllib.envs.endings import OUTCOME
from helm_rllib.exploration.base import Bonus
from helm_rllib.exploration.ledger import Ledger, Stretch
from helm_rllib.exploration.pipeline import BonusTraining, Learners, Scores, decayed_scale, score_pieces
from helm_rllib.exploration.transitions import Piece
from helm_rllib.exploration.weighting import Weighted, time_limit_share
from helm_rllib.rllib import collectives
from helm_rllib.rllib.connectors import RECORDS, RUNNER, SLOT, Episodes
from helm_rllib.rllib.module import AgentModule
from helm_rllib.seeding import Stream, derive_seed


@dataclass(frozen=True)
class Rewards:
    """Of all the episodes' steps, end to end."""

    task: np.ndarray  # zeros if the bonus is the only reward
    bonus: np.ndarray  # before its scale
    scale: float
    logged: dict[str, float]
    unit: float = 1.0  # the learner divides the task's reward by it
    barrier: float = 0.0  # the loss's weight on the mean log-probability of all actions
    bonus_carries: Sequence[float] = ()  # under `auto`, by piece: the share of the bonus's value after its last step

    @property
    def total(self) -> np.ndarray:
        return self.task / self.unit + self.scale * self.bonus


def _piece_of(episode: SingleAgentEpisode, bonus: Bonus) -> Piece:
    return Piece(
        episode.get_observations()[bonus.task.frame_name],
        episode.get_actions(),
        episode.t_started,
        episode.get_extra_model_outputs(RECORDS) if RECORDS in episode.extra_model_outputs else None,
        [info["caption"] for info in episode.get_infos()[1:]] if bonus.settings.reads == "caption" else None,
    )


def _stretch_of(episode: SingleAgentEpisode, rewards: np.ndarray) -> Stretch:
    outcome = episode.get_infos(-1)[OUTCOME] if episode.is_done else None
    env = episode.custom_data[RUNNER], episode.custom_data[SLOT]
    return Stretch(env, episode.t_started, rewards, outcome)


class RewardSource:
    def __init__(self, experiment: Experiment, module: AgentModule) -> None:
        self._experiment = experiment
        self._module = module
        self._learners = Learners(collectives.total, collectives.average_gradients, collectives.largest)
        self._ledger = Ledger(experiment.algorithm.gamma)
        self.training = None if module.bonus is None else BonusTraining(module.bonus, self._learners)

    def __call__(self, episodes: Episodes, env_steps: int) -> Rewards:
        """All learners must call it together, each with its share."""
        paid = [np.asarray(episode.get_rewards()) for episode in episodes]
        task = np.concatenate(paid)
        logged = {"reward_per_step": float(task.mean())}
        if (action := self._experiment.env.noisy_tv_action) is not None:
            logged["noisy_tv_share"] = float(np.mean(np.concatenate([e.get_actions() for e in episodes]) == action))
        bonus = self._module.bonus
        if bonus is None or self.training is None:
            return Rewards(task, np.zeros_like(task), 0.0, logged)
        pieces = [_piece_of(episode, bonus) for episode in episodes]
        scores = score_pieces(bonus, self._module.normaliser, pieces, collectives.total)
        if self._module.weighting:
            terminated = [episode.is_terminated for episode in episodes]
            paid = self._module.weighting.step_reward(paid, terminated, self._learners)
        weighted = self._weighted(bonus, scores, episodes, paid, env_steps)
        logged |= self._figures(weighted)
        if self.training.parts and scores.steps:
            logged |= self.training.learn(scores.steps, derive_seed(self._experiment.seed, Stream.BONUS, env_steps))
        task = np.zeros_like(task) if bonus.settings.only_bonus else np.concatenate(paid)
        gamma = self._experiment.algorithm.gamma
        carries = [time_limit_share(gamma, episode.t) if episode.is_truncated else 1.0 for episode in episodes]
        return Rewards(task, weighted.bonus, weighted.weight, logged, weighted.unit, weighted.barrier, carries)

    def _weighted(
        self, bonus: Bonus, scores: Scores, episodes: Episodes, paid: list[np.ndarray], env_steps: int
    ) -> Weighted:
        stretches = [_stretch_of(episode, rewards) for episode, rewards in zip(episodes, paid, strict=True)]
        if self._module.weighting:
            actions = np.concatenate([episode.get_actions() for episode in episodes])
            return self._module.weighting.forward(scores, actions, stretches, self._ledger, self._learners, env_steps)
        scale = decayed_scale(bonus.settings, env_steps)
        self._ledger.add(stretches, scale * scores.bonus)
        return Weighted(scores.bonus, scale, 1.0, 0.0, _mean(self._ledger.bonuses()))

    def _figures(self, weighted: Weighted) -> dict[str, float]:
        """In the task's units."""
        scale = weighted.weight * weighted.unit
        earned = abs(weighted.episode_bonus) + _mean([abs(each) for each in self._ledger.returns()])
        return {
            "bonus_scale": scale,
            "bonus_per_step": scale * weighted.bonus.mean(),
            "bonus_size": scale * np.abs(weighted.bonus).mean(),
            "bonus_per_episode": weighted.episode_bonus,
            "bonus_share": abs(weighted.episode_bonus) / earned if earned else 0.0,
        }


def _mean(by_env: list[float]) -> float:
    total, count = collectives.total([sum(by_env), len(by_env)]).tolist()
    return float(total / count)
