"""From fresh episodes to the two rewards that every algorithm trains on. The bonus's networks learn on the way."""

from dataclasses import dataclass

import numpy as np
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from helm_rllib.config.schema import Experiment
from helm_rllib.exploration.base import Bonus
from helm_rllib.exploration.pipeline import BonusTraining, Learners, decayed_scale, score_pieces
from helm_rllib.exploration.transitions import Piece
from helm_rllib.rllib import collectives
from helm_rllib.rllib.connectors import RECORDS, Episodes
from helm_rllib.rllib.module import AgentModule
from helm_rllib.seeding import Stream, derive_seed


@dataclass(frozen=True)
class Rewards:
    """Of all the episodes' steps, end to end."""

    task: np.ndarray  # zeros if the bonus is the only reward
    bonus: np.ndarray  # before its scale
    scale: float
    logged: dict[str, float]

    @property
    def total(self) -> np.ndarray:
        return self.task + self.scale * self.bonus


def _piece_of(episode: SingleAgentEpisode, bonus: Bonus) -> Piece:
    return Piece(
        episode.get_observations()[bonus.task.frame_name],
        episode.get_actions(),
        episode.t_started,
        episode.get_extra_model_outputs(RECORDS) if RECORDS in episode.extra_model_outputs else None,
        [info["caption"] for info in episode.get_infos()[1:]] if bonus.settings.reads == "caption" else None,
    )


class RewardSource:
    def __init__(self, experiment: Experiment, module: AgentModule) -> None:
        self._experiment = experiment
        self._module = module
        learners = Learners(collectives.total, collectives.average_gradients)
        self.training = None if module.bonus is None else BonusTraining(module.bonus, learners)

    def __call__(self, episodes: Episodes, env_steps: int) -> Rewards:
        """All learners must call it together, each with its share."""
        task = np.concatenate([episode.get_rewards() for episode in episodes])
        logged = {"reward_per_step": float(task.mean())}
        if (action := self._experiment.env.noisy_tv_action) is not None:
            logged["noisy_tv_share"] = float(np.mean(np.concatenate([e.get_actions() for e in episodes]) == action))
        bonus = self._module.bonus
        if bonus is None or self.training is None:
            return Rewards(task, np.zeros_like(task), 0.0, logged)
        pieces = [_piece_of(episode, bonus) for episode in episodes]
        scores = score_pieces(bonus, self._module.normaliser, pieces, collectives.total)
        scale = decayed_scale(bonus.settings, env_steps)
        logged |= {
            "bonus_scale": scale,
            "bonus_per_step": scale * scores.bonus.mean(),
            "bonus_size": scale * np.abs(scores.bonus).mean(),
        }
        if self.training.parts and scores.steps:
            logged |= self.training.learn(scores.steps, derive_seed(self._experiment.seed, Stream.BONUS, env_steps))
        return Rewards(np.zeros_like(task) if bonus.settings.only_bonus else task, scores.bonus, scale, logged)
