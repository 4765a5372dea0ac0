"""How episodes ended, and their averages."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple

from helm_rllib.config.env import EnvSettings
from helm_rllib.config.metric_names import count_name

WINDOW_EPISODES = 100  # that a row of training's metrics averages
GUESSED = "Success is guessed: the env gives no verdict, so an episode counts if its last step pays above 0."

# What an episode shows of the meaning of success: the env gave a verdict; it is of a suite that pays only at its
# goal; a step before the last paid above 0; the last alone did; or nothing. `env.has_success: false` rules it out,
# and of an episode in a checkpoint of format 1 it is unknown.
Evidence = Literal["verdict", "goal", "paid early", "paid last", "none", "ruled out", "unknown"]


class Outcome(NamedTuple):
    task_return: float
    length: int
    success: bool  # the verdict or else the guess; `success_rule` says whether it means anything
    evidence: Evidence
    terminated: bool
    metrics: Mapping[str, float]


class SuccessRule(NamedTuple):
    applies: bool | None  # None: it may yet, once an episode has paid or has a verdict
    is_guessed: bool = False

    def of(self, outcome: Outcome) -> bool | None:
        """Where the env gives verdicts, an episode without one has failed."""
        counts = self.is_guessed or outcome.evidence in ("verdict", "unknown")
        return outcome.success and counts if self.applies else None


def evidence_in(outcomes: Iterable[Outcome]) -> set[str]:
    return {outcome.evidence for outcome in outcomes}


def success_rule(settings: EnvSettings, evidence: Collection[str]) -> SuccessRule:
    """From the evidence of all episodes so far."""
    if settings.has_success is False:
        return SuccessRule(False)
    if "verdict" in evidence or settings.success_key:
        return SuccessRule("verdict" in evidence or settings.has_success)
    if "paid early" in evidence and not settings.has_success:
        return SuccessRule(False)
    can_guess = settings.has_success or "goal" in evidence or "paid last" in evidence
    return SuccessRule(True, is_guessed=True) if can_guess else SuccessRule(None)


def summarise(outcomes: Sequence[Outcome], settings: EnvSettings, earlier: Collection[str] = ()) -> dict[str, Any]:
    """Means over episodes. `earlier` is the evidence of other episodes of the task."""
    rule = success_rule(settings, {*earlier, *evidence_in(outcomes)})
    task_return = fmean(outcome.task_return for outcome in outcomes) if outcomes else None
    means: dict[str, Any] = {"task_return": task_return}
    if settings.return_range:
        low, high = settings.return_range
        means["normalised_return"] = None if task_return is None else (task_return - low) / (high - low)
    means["success_rate"] = fmean(bool(rule.of(each)) for each in outcomes) if outcomes and rule.applies else None
    means["has_success"] = rule.applies
    means["success_is_guessed"] = rule.is_guessed
    means["episode_length"] = fmean(outcome.length for outcome in outcomes) if outcomes else None
    for name in metric_names(outcomes):
        values = [outcome.metrics[name] for outcome in outcomes if name in outcome.metrics]
        means[name] = fmean(values)
        if len(values) < len(outcomes):
            means[count_name(name)] = len(values)
    return means


def lines_of(outcomes: Sequence[Outcome], settings: EnvSettings, earlier: Collection[str]) -> list[dict[str, Any]]:
    """One for each episode, all with the same keys. `earlier` is as in `summarise`."""
    rule = success_rule(settings, {*earlier, *evidence_in(outcomes)})
    names = metric_names(outcomes)
    return [
        {
            "task_return": outcome.task_return,
            "episode_length": outcome.length,
            "success": int(bool(rule.of(outcome))) if rule.applies else None,
            "ending": "terminated" if outcome.terminated else "truncated",
            **{name: outcome.metrics.get(name) for name in names},
        }
        for outcome in outcomes
    ]


def metric_names(outcomes: Iterable[Outcome]) -> list[str]:
    return list(dict.fromkeys(name for outcome in outcomes for name in outcome.metrics))
