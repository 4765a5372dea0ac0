"""The env runner, its envs, and the record of their episodes."""

import json
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from helm_rllib.algorithms.q_learning import epsilon_ladder
from helm_rllib.config.algorithms import R2D2Settings
from helm_rllib.config.modules import look_in
from helm_rllib.cores import torch_threads
from helm_rllib.envs.endings import OUTCOME
from helm_rllib.envs.infos import read_info
from helm_rllib.envs.making import build_env
from helm_rllib.envs.task import Task
from helm_rllib.errors import RunError, UserError
from helm_rllib.launch.process import hear_sigterm
from helm_rllib.rllib.connectors import PolicyInputs, space_of
from helm_rllib.rllib.internals import RunnerBase
from helm_rllib.seeding import Stream, derive_seed

OUTCOMES = "outcomes"


class TrainingEnv(gym.Wrapper):
    """In the policy's terms, and of `info` only the outcome and what the bonus reads, since RLlib sends it all."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        """`spec` is the driver's registration of an id that names no module, since a worker may lack it."""
        task: Task = context["task"]
        hear_sigterm()
        look_in(*task.module_folders)
        super().__init__(build_env(context["settings"], context["spec"]))
        self._task, self._reads = task, context["reads"]
        if self._reads != "caption":
            self.get_wrapper_attr("leave_out_captions")()
        self.observation_space = gym.spaces.Dict({name: space_of(x) for name, x in task.spec.observations.items()})
        if task.action_kind != "discrete":
            samples = gym.spaces.Box(-np.inf, np.inf, (task.actions,), np.float32)
            self.action_space = gym.spaces.MultiDiscrete(task.action_choices) if task.action_choices else samples

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._task.policy_inputs(observation), read_info(info, self._reads)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(self._task.env_action(action))
        ending = {OUTCOME: info[OUTCOME]} if terminated or truncated else {}
        return (
            self._task.policy_inputs(observation),
            reward,
            terminated,
            truncated,
            ending | read_info(info, self._reads),
        )


def cause_with_text(error: BaseException) -> BaseException:
    """RLlib wraps an env's error in one without text."""
    while not str(error) and error.__cause__:
        error = error.__cause__
    return error


class Runner(RunnerBase):
    """RLlib's runner with independent seeds. It also keeps its last error, which RLlib only logs."""

    def __init__(self, first_slot: int = 0, **kwargs: Any) -> None:
        """`first_slot` is the place of its first env among those of the process."""
        super().__init__(**kwargs)
        self.failure: str | None = None
        self._slots = slice(first_slot, first_slot + self.num_envs)
        for connector in self.connectors(PolicyInputs):
            connector.runner_index, connector.first_slot = self.worker_index or 0, first_slot
        experiment = self.config.learner_config_dict["experiment"]
        settings = experiment.algorithm
        if isinstance(settings, R2D2Settings) and self.module and self.env:
            # Dealt out in turn, so that every runner has the whole range, and a slow one biases nothing.
            runners = max(1, self.config.num_env_runners)
            ladder = epsilon_ladder(experiment.resources.envs, settings.epsilon, settings.epsilon_spread)
            self.module.epsilons = ladder[max(0, (self.worker_index or 0) - 1) :: runners][self._slots]

    def __repr__(self) -> str:
        """The dashboard shows this beside the actor."""
        return f"runner:{self.worker_index or 0}"

    def apply(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """On an error, RLlib's own would sleep for a minute and then exit, taking the cause with it."""
        try:
            return func(self, *args, **kwargs)
        except Exception as error:
            cause = cause_with_text(error)
            self.failure = str(cause) if isinstance(cause, UserError | RunError) else traceback.format_exc()
            raise

    def sample(self, **kwargs: Any) -> list[SingleAgentEpisode]:
        # The policy's batch is too small for more threads, which would spin on the cores that the pool needs.
        serves = any(connector.serves_in_process for connector in self.connectors(PolicyInputs))
        # torch keeps its bfloat16 copies of the weights until the outermost autocast ends, even one that is off.
        with torch_threads(torch.get_num_threads() if serves else 1), torch.autocast("cpu", enabled=False):
            return self.play(**kwargs)

    def play(self, **kwargs: Any) -> list[SingleAgentEpisode]:
        episodes = list(super().sample(**kwargs))
        self.keep_rewards_alone(episodes)
        return episodes

    def reports(self) -> list[Any]:
        """The metrics since the last call."""
        return [self.get_metrics()]

    def stop(self) -> None:
        for connector in self.connectors(PolicyInputs):
            connector.close()
        super().stop()

    def begin_seeded(self) -> list[int]:
        # The step count is part of the place, so a resumed run or a replaced runner does not repeat episodes.
        place = (self.config.in_evaluation, self.worker_index or 0, self.num_env_steps_sampled_lifetime)
        if not self._slots.start:
            torch.manual_seed(derive_seed(self.config.seed, Stream.TRAINING_ACTIONS, *place))
        slots = range(self._slots.start, self._slots.stop)
        return [derive_seed(self.config.seed, Stream.TRAINING_ENV, *place, slot) for slot in slots]


class RecordOutcomes(RLlibCallback):
    """Reports each episode once. RLlib's own means are over windows per runner, and know nothing of success."""

    def on_episode_end(self, *, episode: SingleAgentEpisode, metrics_logger: Any, **_: Any) -> None:
        # As text, since RLlib takes a nested value apart.
        metrics_logger.log_value(OUTCOMES, json.dumps(episode.get_infos(-1)[OUTCOME]), reduce="item_series")
