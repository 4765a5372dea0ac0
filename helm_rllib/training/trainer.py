"""One RLlib algorithm, advanced an iteration at a time, with our metrics and our checkpoints."""

import contextlib
import json
import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import ray
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, LEARNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from helm_rllib.envs.outcomes import WINDOW_EPISODES, Outcome, evidence_in, lines_of, summarise
from helm_rllib.errors import RunError, UserError
from helm_rllib.pool.metrics import rates
from helm_rllib.rllib.algorithm import ENV_STEPS
from helm_rllib.rllib.config import rllib_config
from helm_rllib.rllib.context import RunContext
from helm_rllib.rllib.learner import METRICS_KEY, UPDATES
from helm_rllib.rllib.runner import OUTCOMES, cause_with_text
from helm_rllib.serving.locating import student_arrays
from helm_rllib.storage.checkpoints import Checkpoint
from helm_rllib.storage.run_folder import Row
from helm_rllib.training.logs.bonus_warning import drowning, promptest

MAX_DEATHS = 3  # of one runner, within the next so many iterations
DEATH_WINDOW = 20
MAX_STALL_SECONDS = 600.0
_PER_UPDATE = ("policy_loss", "value_loss", "entropy", "policy_lag", "q_value")


@contextlib.contextmanager
def _own_errors() -> Iterator[None]:
    """Those of a remote learner, without Ray's wrapping."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UserError | RunError):
            raise error.cause from None
        raise
    except ray.exceptions.RayActorError as error:
        raise RunError(f"a learner's process died; go on with `helm-rllib resume` ({error})") from error


class Trainer:
    def __init__(self, context: RunContext, start: Checkpoint | None) -> None:
        self._context = context
        config = rllib_config(context)
        with _own_errors():
            self.algorithm = config.algo_class(config)
        self._has_warned = False
        self._ended: list[Outcome] = []  # in the last iteration
        self.progress: dict[str, Any] = {
            "env_steps": context.spec.experiment.grounding_steps,
            "seconds": round(context.grounding_seconds, 3),
            "learner_updates": 0,
            "episodes": 0,
            "runner_restarts": 0,
            "evidence": [],
            "recent_episodes": [],
        }
        self._deaths: deque[list[int]] = deque(maxlen=DEATH_WINDOW)  # the runners replaced in each iteration
        if start:
            self.progress = start.progress
            self.on_learners(lambda learner: learner.import_arrays(start.groups))
        if start or self.progress["env_steps"]:
            self._count_earlier_steps()
        self._pool_counters = context.counters()

    def iterate(self) -> Row:
        """Sample a batch and learn from it."""
        started, before = time.monotonic(), self.progress
        result = self._train_until_progress()
        learned = result[LEARNER_RESULTS][DEFAULT_MODULE_ID]
        reported = result[ENV_RUNNER_RESULTS].get(OUTCOMES, [])
        # RLlib gives one item bare, and NaN for none.
        reported = reported if isinstance(reported, list) else [reported]
        ended = [Outcome(*json.loads(each)) for each in reported if isinstance(each, str)]
        self._ended = ended
        # An iteration's episodes come runner by runner, so a window never cuts into them.
        window = [Outcome(*each) for each in before["recent_episodes"]] + ended
        window = window[-max(WINDOW_EPISODES, len(ended)) :]
        evidence = sorted({*before["evidence"], *evidence_in(ended)})
        counters = self._context.counters()
        pool, self._pool_counters = rates(self._pool_counters, counters), counters
        totals = {
            "env_steps": int(self.algorithm.metrics.peek(ENV_STEPS)),
            "seconds": round(before["seconds"] + time.monotonic() - started, 3),
            "learner_updates": before["learner_updates"] + int(learned[UPDATES]),
            "episodes": before["episodes"] + len(ended),
            "runner_restarts": before["runner_restarts"] + len(self._deaths[-1]),
        }
        self.progress = {**totals, "evidence": evidence, "recent_episodes": window[-WINDOW_EPISODES:]}
        known = [each for each in window if each.evidence != "unknown"]  # format 1 did not record time-outs
        self.progress["promptest"] = promptest(before.get("promptest"), known)
        # Sorted, since RLlib's order differs between processes.
        losses = {
            k: float(v) for k, v in sorted(learned[METRICS_KEY].items()) if learned[UPDATES] or k not in _PER_UPDATE
        }
        if not all(map(math.isfinite, losses.values())):
            raise RunError(f"training diverged ({losses}); lower algorithm.learning_rate or the rewards")
        experiment = self._context.spec.experiment
        row = {**totals, **summarise(window, experiment.env, evidence), **losses, **pool}
        warning = drowning(experiment, row, window, before.get("promptest"))
        if "bonus_size" in row:
            row["bonus_drowns"] = int(bool(warning))
        if warning and not self._has_warned:
            self._has_warned = True
            logging.getLogger("helm_rllib").warning("%s", warning)
        return row

    def episodes(self) -> list[Row]:
        """Those that ended in the last iteration."""
        lines = lines_of(self._ended, self._context.spec.experiment.env, self.progress["evidence"])
        return [{"env_steps": self.progress["env_steps"], **line} for line in lines]

    def checkpoint(self) -> Checkpoint:
        [groups] = self.on_learners(lambda learner: learner.export_arrays(), only=[0])
        spec = self._context.spec
        fixed = {"statistics": spec.statistics, "from_source_run": spec.from_source_run}
        return Checkpoint({**groups, **fixed, "students": student_arrays(spec.models)}, self.progress)

    def policy_precision(self) -> str:
        [name] = self.on_learners(lambda learner: learner.agent.policy.precision_on(learner.device), only=[0])
        return str(name)

    def close(self) -> None:
        group = self.algorithm.env_runner_group
        # RLlib would wait without limit for a runner that hangs or has no node.
        group.foreach_env_runner(lambda runner: runner.stop(), local_env_runner=False, timeout_seconds=5)
        self.algorithm.kill_remote_runners()
        self.algorithm.stop()

    def on_learners(self, work: Any, only: list[int] | None = None) -> list[Any]:
        results = list(self.algorithm.learner_group.foreach_learner(work, remote_actor_ids=only))
        if not results or not all(result.ok for result in results):
            raise RunError(f"a learner failed: {[result.get() for result in results if not result.ok]}")
        return [result.get() for result in results]

    def _count_earlier_steps(self) -> None:
        """And hand the runners the count and the weights."""
        algorithm = self.algorithm
        counter = MetricsLogger(root=False)  # as a runner would report it; RLlib's own schedules read this count
        counter.log_value(
            NUM_ENV_STEPS_SAMPLED_LIFETIME, self.progress["env_steps"], reduce="lifetime_sum", with_throughput=True
        )
        algorithm.metrics.aggregate([counter.reduce()], key=ENV_RUNNER_RESULTS)
        state = algorithm.runner_state()
        algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.set_state(state))

    def _train_until_progress(self) -> dict[str, Any]:
        """With no healthy runner, RLlib's train() returns as if all were well."""
        self._deaths.append([])
        deadline = time.monotonic() + MAX_STALL_SECONDS
        while True:
            result = self._train_once()
            self._check_runners()
            if self.algorithm.metrics.peek(ENV_STEPS, default=0) > self.progress["env_steps"]:
                return result
            if time.monotonic() > deadline:
                raise RunError(f"no env runner has sampled for {MAX_STALL_SECONDS:.0f} s; are their nodes up?")
            time.sleep(0.5)

    def _train_once(self) -> dict[str, Any]:
        started, config = time.monotonic(), self.algorithm.config
        try:
            with _own_errors():
                result: dict[str, Any] = self.algorithm.train()
        except RuntimeError as error:
            if str(error):
                raise
            raise cause_with_text(error) from None
        if config.num_env_runners and time.monotonic() - started >= config.sample_timeout_s:
            raise RunError(f"an env runner gave no samples for {config.sample_timeout_s:.0f} s; does its env hang?")
        return result

    def _check_runners(self) -> None:
        """A runner whose process dies is replaced. One that raises would raise again, so that ends the run."""
        while self.algorithm.replaced:
            self._deaths[-1].append(index := self.algorithm.replaced.pop())
            if sum(deaths.count(index) for deaths in self._deaths) >= MAX_DEATHS:
                raise RunError(
                    f"the process of env runner {index} died {MAX_DEATHS} times within {DEATH_WINDOW} iterations: it "
                    "was killed, ran out of memory, or its env crashed in native code; see Ray's worker logs"
                )
            logging.getLogger("helm_rllib").warning("env runner %d died and was replaced", index)
        group = self.algorithm.env_runner_group
        if not self._deaths[-1] and group.num_healthy_remote_workers() == group.num_remote_workers():
            return  # asking would wait for runners that are sampling ahead
        failures = group.foreach_env_runner(
            lambda runner: runner.failure, local_env_runner=False, healthy_only=False, timeout_seconds=5
        )
        if failure := next(filter(None, failures), None):
            raise RunError(f"an env runner failed:\n{failure}")
