"""`exploration.weighting: auto`: one rule for how much any bonus counts. `docs/exploration.md` gives its reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, get_args

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import BonusSettings
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.outcomes import Evidence, SuccessRule, success_rule
from helm_rllib.exploration.ledger import Ledger, Stretch
from helm_rllib.exploration.pipeline import Learners, Scores
from helm_rllib.exploration.step_reward import StepReward
from helm_rllib.specs import ActionSpec

EPISODE_SHARE = 1.0  # of the best return, that an average episode's bonus is worth at first
BARRIER = 0.02
_DECAY = 0.95  # of a running mean, per iteration
_SUCCESS_DECAY = 0.8
_LEAST_MEAN = 0.03  # of an action's bonus, against that of all
_LONGEST_HORIZON = 1000
_EVIDENCE = get_args(Evidence)


@dataclass(frozen=True)
class Weighted:
    """The policy seeks task reward / `unit` + `weight` * `bonus`. Each of the two parts has values of about 1."""

    bonus: np.ndarray  # [N]
    weight: float
    unit: float
    barrier: float  # the loss's weight on the mean log-probability of all actions
    episode_bonus: float  # of an average episode, in the task's units


def time_limit_share(gamma: float, length: int) -> float:
    """How much of the bonus's value outlasts a time limit.

    A value head cannot see what an episode has visited. If short episodes were bootstrapped in full, it would expect
    their bonus to go on for ever, and that would outweigh any success. For long ones a full bootstrap has less noise.
    """
    return 1 - gamma**length


class ActionBalance(nn.Module):
    """It divides a bonus by the mean bonus of the action taken, so an action that rarely pays then pays much.

    Where an action has several parts, the divisor is the geometric mean of theirs. A Box counts as one action.
    """

    def __init__(self, actions: ActionSpec) -> None:
        super().__init__()
        choices = actions.choices or (1,)
        self._is_box = actions.kind == "box"
        self.counts = nn.Buffer(torch.zeros(len(choices), max(choices), dtype=torch.float64))
        self.sums = nn.Buffer(torch.zeros_like(self.counts))

    def forward(self, bonus: Tensor, is_scored: Tensor, actions: Tensor, learners: Learners) -> Tensor:
        """[N], [N] and [N, ...] -> [N]. The batch enters the means first."""
        taken = torch.zeros(1, len(bonus)) if self._is_box else actions.reshape(len(bonus), -1).T
        taken = taken.to(bonus.device, torch.int64)  # [parts, N]
        for running, values in ((self.counts, is_scored.double()), (self.sums, bonus.abs())):
            batch = torch.zeros_like(running).scatter_add_(1, taken, values.expand_as(taken))
            running.mul_(_DECAY).add_(learners.total(batch))
        if not self.sums.any():
            return bonus
        overall = self.sums[0].sum() / self.counts[0].sum()
        means = (self.sums / self.counts.clamp_min(1e-9)).clamp_min(_LEAST_MEAN * overall)
        return bonus / means.gather(1, taken).log().mean(dim=0).exp()


class AutoWeighting(nn.Module):
    is_balanced: ClassVar[bool] = True
    barrier: ClassVar[float] = BARRIER

    def __init__(self, experiment: Experiment, actions: ActionSpec) -> None:
        super().__init__()
        assert isinstance(experiment.exploration, BonusSettings)
        self._experiment = experiment
        self._settings = experiment.exploration
        self.balance = ActionBalance(actions)
        self.step_reward = StepReward(experiment.algorithm)
        self.step_bonus = _zero()  # the balanced bonus of an average step
        self.episode_bonus = _zero()
        self.largest_return = _zero()
        self.largest_discounted = _zero()
        self.success = _zero()
        self.best_success = _zero()
        self.evidence = nn.Buffer(torch.zeros(len(_EVIDENCE), dtype=torch.bool))

    def forward(
        self,
        scores: Scores,
        actions: np.ndarray,
        stretches: Sequence[Stretch],
        ledger: Ledger,
        learners: Learners,
        env_steps: int,
    ) -> Weighted:
        """All learners call it together, each with its share of an iteration. It adds that to `ledger`."""
        batch = (torch.as_tensor(x, device=self.success.device) for x in (scores.bonus, scores.is_scored, actions))
        balanced = self.balance(*batch, learners).cpu().numpy() if self.is_balanced else scores.bonus
        ledger.add(stretches, np.abs(balanced))
        self._follow_the_bonus(balanced, ledger, learners)
        fade = self._fade(self._follow_the_task(stretches, ledger, learners), env_steps)

        has_paid = bool(self.largest_return) and not self._settings.only_bonus
        prize = float(self.largest_return) if has_paid else 1.0
        unit = float(self.largest_discounted) if has_paid else 1.0
        barrier = self.barrier * fade
        if not self.episode_bonus:
            return Weighted(balanced, 0.0, unit, barrier, 0.0)
        horizon = 1 / max(1 - self._experiment.algorithm.gamma, 1 / _LONGEST_HORIZON)
        value = float(self.step_bonus) * horizon
        worth = fade * self._worth(prize, unit, float(self.episode_bonus) / value)
        return Weighted(balanced / value, worth / unit * value / float(self.episode_bonus), unit, barrier, worth)

    def _worth(self, prize: float, unit: float, horizons: float) -> float:
        """Of an average episode's bonus before the fade. That bonus is `horizons` times a state's value."""
        return EPISODE_SHARE * prize

    def _follow_the_bonus(self, balanced: np.ndarray, ledger: Ledger, learners: Learners) -> None:
        self.step_bonus.lerp_(self._mean(np.abs(balanced), learners), 1 - _DECAY if self.step_bonus else 1.0)
        self.episode_bonus.copy_(self._mean(ledger.bonuses(unknown=float(self.episode_bonus)), learners))

    def _follow_the_task(self, stretches: Sequence[Stretch], ledger: Ledger, learners: Learners) -> SuccessRule:
        largest = learners.largest(
            torch.tensor([ledger.largest_return, ledger.largest_discounted], dtype=torch.float64)
        )
        self.largest_return.clamp_(min=float(largest[0]))
        self.largest_discounted.clamp_(min=float(largest[1]))
        shown = {stretch.outcome.evidence for stretch in stretches if stretch.outcome}
        self.evidence.logical_or_(learners.total(torch.tensor([each in shown for each in _EVIDENCE])).to(self.evidence))
        evidence = [each for each, is_shown in zip(_EVIDENCE, self.evidence.tolist(), strict=True) if is_shown]
        rule = success_rule(self._experiment.env, evidence)
        wins = [outcome is not None and bool(rule.of(outcome)) for outcome in ledger.outcomes()]
        self.success.lerp_(self._mean(wins, learners), 1 - _SUCCESS_DECAY)
        self.best_success.clamp_(min=self.success)
        return rule

    def _fade(self, rule: SuccessRule, env_steps: int) -> float:
        """By the best success, and not the present one, or failing would raise the bonus."""
        end = self._settings.decay_steps
        fade = 1.0
        if not self._settings.only_bonus:
            if rule.applies:
                fade = 1 - float(self.best_success)
            elif self.largest_return:
                end = end or self._experiment.env_steps // 2 + 1
        return fade * max(0.0, 1 - env_steps / end) if end else fade

    def _mean(self, values: Sequence[float] | np.ndarray, learners: Learners) -> Tensor:
        total, count = learners.total(torch.tensor([np.sum(values), len(values)], dtype=torch.float64))
        return (total / count).to(self.success)


def _zero() -> Tensor:
    return nn.Buffer(torch.zeros((), dtype=torch.float64))
