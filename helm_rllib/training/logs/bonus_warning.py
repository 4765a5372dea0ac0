"""Noticing a bonus that outweighs the task."""

from collections.abc import Sequence
from statistics import fmean

from helm_rllib.config.exploration import BonusSettings
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.outcomes import WINDOW_EPISODES, Outcome
from helm_rllib.storage.run_folder import Row

_RISE = 0.3  # in the share of episodes that time out
_TIMES = 10  # the best return, that an episode's bonus may be

Promptest = tuple[float, float] | None  # of the window with the fewest time-outs: their share, and its mean return


def promptest(before: Promptest, episodes: Sequence[Outcome]) -> Promptest:
    """Only a full window counts. Of equally prompt ones, the best paid stands."""
    if len(episodes) < WINDOW_EPISODES:
        return before
    now = _time_outs(episodes), fmean(episode.task_return for episode in episodes)
    return min(now, before or now, key=lambda window: (window[0], -window[1]))


def drowning(experiment: Experiment, row: Row, episodes: Sequence[Outcome], earlier: Promptest) -> str | None:
    """A warning, if the agent has learned to let episodes run out for their bonus, or the task is lost beside it."""
    settings = experiment.exploration
    if not isinstance(settings, BonusSettings) or settings.only_bonus:
        return None
    bonus = row["bonus_per_episode"]
    fix = "set exploration.weighting to auto, or lower exploration.bonus_scale"
    if settings.weighting == "auto":
        fix = "set exploration.decay_steps"
    if earlier and episodes:
        share, paid = _time_outs(episodes), row["task_return"]
        if share >= earlier[0] + _RISE and paid < earlier[1] and bonus > earlier[1] - paid:
            return (
                f"the bonus drowns the task reward: {share:.0%} of episodes now time out, up from {earlier[0]:.0%}, "
                f"and one earns {bonus:.3g} of bonus and {paid:.3g} of the task; {fix}"
            )
    so_far = abs(bonus) * (1 / row["bonus_share"] - 1) if bonus else 0.0  # it counts episodes that have not ended
    best = max([so_far, *(abs(episode.task_return) for episode in episodes)])
    if settings.weighting == "auto" or abs(bonus) <= _TIMES * (best or 1):
        return None
    task = f"the task at most {best:.3g}" if best else "the task has paid nothing yet"
    return f"the bonus drowns the task reward: it pays {bonus:.3g} in an episode, and {task}; {fix}"


def _time_outs(episodes: Sequence[Outcome]) -> float:
    return fmean(not episode.terminated for episode in episodes)
