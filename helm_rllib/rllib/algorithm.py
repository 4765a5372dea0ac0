"""The step that all algorithms take on RLlib: sample, learn, and hand out the weights."""

import functools
import time
from typing import Any

import ray
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, LEARNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME

from helm_rllib.errors import RunError
from helm_rllib.rllib.connectors import SLOT, Episodes
from helm_rllib.rllib.internals import AlgorithmBase

ENV_STEPS = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)
_POLL_SECONDS = 0.02
_SAMPLING = "sampling"


class _ByEnv(TrainingData):
    """An env's episodes always go to one learner, which can then join them across cuts."""

    def shard(self, num_shards: int, len_lookback_buffer: int | None = None) -> list[TrainingData]:
        shares = (
            [each for each in self.episodes if each.custom_data[SLOT] % num_shards == n] for n in range(num_shards)
        )
        return [TrainingData(episodes=share) for share in shares]


def _sample(runner: Any) -> tuple[Episodes, list[Any]]:
    return runner.sample(), runner.reports()


def _sample_with(state: list[Any], runner: Any) -> tuple[Episodes, list[Any]]:
    runner.set_state(ray.get(state[0]))
    return _sample(runner)


class AgentAlgorithm(AlgorithmBase):
    """It notes which runners were replaced.

    The update runs in the caller's thread, so its error ends the run; RLlib's IMPALA would wait for ever. Off
    policy, remote runners go on sampling during it, and the first to be ready fill the next batch.
    """

    is_on_policy = False

    def setup(self, config: Any) -> None:
        self.replaced: list[int] = []
        self._asked_at: dict[int, float] = {}
        self._next_state: dict[str, Any] | None = None
        super().setup(config)

    def restore_env_runners(self, env_runner_group: Any) -> list[int]:
        restored: list[int] = super().restore_env_runners(env_runner_group)
        self.replaced += restored
        for runner in restored:
            self._asked_at.pop(runner, None)
        return restored

    def set_state(self, state: dict[str, Any]) -> None:
        self._next_state = None
        super().set_state(state)

    def runner_state(self) -> dict[str, Any]:
        weights = self.learner_group.get_state(
            components=f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}", inference_only=True
        )
        return {
            **weights[COMPONENT_LEARNER],
            NUM_ENV_STEPS_SAMPLED_LIFETIME: int(self.metrics.peek(ENV_STEPS, default=0)),
        }

    def training_step(self) -> None:
        is_in_step = self.is_on_policy or not self.config.num_env_runners
        episodes, results = self._sample_in_step() if is_in_step else self._sample_ahead()
        if not (episodes := [episode for episode in episodes if len(episode)]):
            return
        self.metrics.aggregate(results, key=ENV_RUNNER_RESULTS)
        learned = self._learn(
            _ByEnv(episodes=episodes),
            timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: self.metrics.peek(ENV_STEPS)},
            num_epochs=self.config.num_epochs,
            minibatch_size=self.config.minibatch_size,
            shuffle_batch_per_epoch=self.is_on_policy,
        )
        self.metrics.aggregate(learned, key=LEARNER_RESULTS)
        if is_in_step:
            self.env_runner_group.sync_weights(from_worker_or_learner_group=self.learner_group, inference_only=True)
        elif self.env_runner:  # it does not sample, but `get_module` reads it
            self._next_state = self.runner_state()
            self.env_runner.set_state(self._next_state)

    def _learn(self, data: TrainingData, **options: Any) -> list[Any]:
        """RLlib would wait for all learners, while those that are well wait for the one that has failed."""
        if self.config.num_learners < 2:
            return list(self.learner_group.update(training_data=data, **options))
        learners = self.learner_actors()
        shares = zip(learners, data.shard(len(learners)), strict=True)
        pending = calls = [learner.update.remote(training_data=share, **options) for learner, share in shares]
        try:
            while pending:
                done, pending = ray.wait(pending)
                ray.get(done)
        except BaseException:
            for learner in learners:
                ray.kill(learner)
            raise
        return list(ray.get(calls))

    def _sample_in_step(self) -> tuple[Episodes, list[Any]]:
        """Every runner samples, until the batch is full or none answers."""
        group = self.env_runner_group
        episodes: Episodes = []
        results: list[Any] = []
        while sum(map(len, episodes)) < self.config.total_train_batch_size:
            if self.config.num_env_runners:
                limit = self.config.sample_timeout_s
                answers = group.foreach_env_runner(_sample, local_env_runner=False, timeout_seconds=limit)
            else:
                answers = [_sample(self.env_runner)]
            if not answers:
                break
            for sampled, metrics in answers:
                episodes += sampled
                results += metrics
        return episodes, results

    def _sample_ahead(self) -> tuple[Episodes, list[Any]]:
        """Each request carries the newest weights, and a runner has one request at a time."""
        group = self.env_runner_group
        episodes: Episodes = []
        results: list[Any] = []
        work = functools.partial(_sample_with, [ray.put(self._next_state or self.runner_state())])
        self._next_state = None
        while True:
            healthy = group.healthy_worker_ids()
            if idle := [runner for runner in healthy if runner not in self._asked_at]:
                group.foreach_env_runner_async(work, tag=_SAMPLING, remote_worker_ids=idle)
                self._asked_at |= dict.fromkeys(idle, time.monotonic())
            if not healthy or sum(map(len, episodes)) >= self.config.total_train_batch_size:
                return episodes, results
            for runner, (sampled, metrics) in group.fetch_ready_async_reqs(
                tags=_SAMPLING, timeout_seconds=_POLL_SECONDS
            ):
                self._asked_at.pop(runner, None)
                episodes += sampled
                results += metrics
            limit, now = self.config.sample_timeout_s, time.monotonic()
            if any(now - self._asked_at.get(runner, now) > limit for runner in healthy):
                raise RunError(f"an env runner gave no samples for {limit:.0f} s; does its env hang?")
