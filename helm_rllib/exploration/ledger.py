"""What each env's last episode earned. Short episodes end first, so a mean over the latest to end would mislead."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from helm_rllib.envs.outcomes import Outcome


@dataclass(frozen=True)
class Stretch:
    """T consecutive steps of one episode."""

    env: Hashable
    age: int  # the episode's steps before it
    rewards: np.ndarray  # [T], the task's
    outcome: Outcome | None  # if the episode ends with it


@dataclass
class Account:
    """Of one env: its episode so far, and the one before."""

    bonus: float = 0.0
    task_return: float = 0.0
    discounted: float = 0.0  # with the newest reward at full weight
    last_bonus: float | None = None
    last: Outcome | None = None


class Ledger:
    """It is not saved, since a resumed run begins new episodes."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self._accounts: dict[Hashable, Account] = {}
        self.largest_return = 0.0  # in size, of all episodes and their beginnings
        self.largest_discounted = 0.0

    def add(self, stretches: Sequence[Stretch], bonus: np.ndarray) -> None:
        """`bonus` is that of the stretches' steps, end to end. An env's stretches come in their order."""
        ends = np.cumsum([len(stretch.rewards) for stretch in stretches])
        for stretch, earned in zip(stretches, np.split(bonus, ends[:-1]), strict=True):
            account = self._accounts.setdefault(stretch.env, Account())
            if stretch.age == 0:
                account.bonus = account.task_return = account.discounted = 0.0
            account.bonus += float(earned.sum())
            for reward in stretch.rewards.tolist():
                account.task_return += reward
                account.discounted = self._gamma * account.discounted + reward
                self.largest_return = max(self.largest_return, abs(account.task_return))
                self.largest_discounted = max(self.largest_discounted, abs(account.discounted))
            if stretch.outcome:
                account.last_bonus = account.bonus
                account.last = stretch.outcome

    def bonuses(self, unknown: float = 0.0) -> list[float]:
        """By env: the bonus of its last episode, or of its present one if that is larger in size.

        `unknown` stands for the last of an env that has not ended one.
        """
        accounts = self._accounts.values()
        return [max(each.bonus, unknown if each.last_bonus is None else each.last_bonus, key=abs) for each in accounts]

    def returns(self) -> list[float]:
        """By env: the task's return in its last episode, or in its first so far."""
        return [each.last.task_return if each.last else each.task_return for each in self._accounts.values()]

    def outcomes(self) -> list[Outcome | None]:
        return [each.last for each in self._accounts.values()]
