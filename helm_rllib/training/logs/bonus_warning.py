"""Noticing a bonus that outweighs the task."""

from collections.abc import Sequence

from helm_rllib.config.exploration import BonusSettings
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.outcomes import Outcome
from helm_rllib.storage.run_folder import Row

_MAX_HORIZON = 1000


def drowning(experiment: Experiment, row: Row, episodes: Sequence[Outcome]) -> str | None:
    """A warning, if within the discount's horizon the bonus is worth more than the best recent episode.

    Sparse rewards make a comparison per step useless. Until the task has paid anything, its reward is taken to be 1.
    """
    settings = experiment.exploration
    if not isinstance(settings, BonusSettings) or settings.only_bonus:
        return None
    horizon = min(1 / max(1 - experiment.algorithm.gamma, 1 / _MAX_HORIZON), row["episode_length"] or _MAX_HORIZON)
    task = max([abs(row["reward_per_step"]) * horizon, *(abs(episode.task_return) for episode in episodes)])
    if (bonus := row["bonus_size"] * horizon) <= (task or 1):
        return None
    paid = f"the task at most {task:.3g}" if task else "the task has paid nothing yet"
    return (
        f"the bonus drowns the task reward: it pays {bonus:.3g} in {horizon:.0f} steps, and {paid}; lower "
        "exploration.bonus_scale, or set exploration.decay_steps or only_bonus"
    )
