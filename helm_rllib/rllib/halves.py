"""`resources.overlap`: a runner steps one half of its envs while the pool serves the other."""

import functools
from typing import Any

from helm_rllib.pool.turns import take_turns
from helm_rllib.rllib.connectors import Episodes
from helm_rllib.rllib.runner import Runner


class HalvedRunner(Runner):
    """Each half is a whole RLlib runner, with its own copy of the policy and its own session in the pool."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Beside remote runners, the local one has no envs.
        self.others = [Runner(self.num_envs, **kwargs)] if self.env else []

    def play(self, **kwargs: Any) -> Episodes:
        halves = [super().play, *(other.play for other in self.others)]
        return [each for half in take_turns([functools.partial(play, **kwargs) for play in halves]) for each in half]

    def reports(self) -> list[Any]:
        return [half.get_metrics() for half in (self, *self.others)]

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        for other in self.others:
            other.set_state(state)

    def stop(self) -> None:
        super().stop()
        for other in self.others:
            other.stop()
