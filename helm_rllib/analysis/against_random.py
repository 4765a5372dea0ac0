"""Whether one trained agent plays better than random, on the same episodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from helm_rllib.agent.acting import TrainedRun
from helm_rllib.agent.evaluation import evaluate
from helm_rllib.analysis.statistics import DRAWS, LEVEL
from helm_rllib.envs.outcomes import GUESSED, summarise
from helm_rllib.envs.survey import random_outcomes
from helm_rllib.tables import table


def verdict(agent: Sequence[float], random: Sequence[float]) -> str:
    """By a permutation test on the mean difference of the returns, episode by episode."""
    gains = np.subtract(agent, random)
    test = stats.permutation_test((gains,), np.mean, permutation_type="samples", n_resamples=DRAWS, rng=0)
    if test.pvalue >= LEVEL:
        return "The agent cannot be told from random play. See what it does in the video, before you raise env_steps."
    return f"The agent plays {'better' if gains.mean() > 0 else 'worse'} than random, on this one seed."


def against_random(run: TrainedRun, episodes: int, video: Path) -> list[str]:
    """The lines of a table, and a verdict. The agent's figures are those of `evaluate --video`."""
    settings = run.spec.experiment.env
    played = evaluate(run, episodes, seed=0, video=video)
    outcomes = random_outcomes(settings, episodes, seed=0)
    scores = {"agent": played.summary, "random": summarise(outcomes, settings, {*run.evidence, *played.evidence})}
    columns = {"task_return": ("return", ".4g"), "episode_length": ("episode length", ".1f")}
    has_success = all(each["success_rate"] is not None for each in scores.values())
    if has_success:
        columns = {"success_rate": ("success", ".0%")} | columns
    rows = [[name, *(format(each[key], form) for key, (_, form) in columns.items())] for name, each in scores.items()]
    lines = table([["", *(title for title, _ in columns.values())], *rows])
    lines += [GUESSED] * (has_success and played.summary["success_is_guessed"])
    limit = settings.max_episode_steps
    if cut := sum((each["episode_length"], each["ending"]) == (limit, "truncated") for each in played.episodes):
        lines.append(f"{cut} of the agent's episodes were cut by env.max_episode_steps, at {limit:,} steps.")
    return [*lines, verdict([each["task_return"] for each in played.episodes], [each.task_return for each in outcomes])]
