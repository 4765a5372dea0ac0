"""A trained agent that needs no Ray."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helm_rllib.agent.policy import EVALUATION_EPSILON, Policy, epsilon_greedy, q_values
from helm_rllib.agent.spec import AgentSpec, in_process_backend, locate_models
from helm_rllib.config.values import device_name
from helm_rllib.envs.task import Task
from helm_rllib.errors import UserError
from helm_rllib.storage.checkpoints import newest_checkpoint
from helm_rllib.storage.run_folder import RunFolder, revisions_in


class TrainedRun:
    """A run's newest policy and the frozen models of its memory, in this process."""

    def __init__(self, path: str | os.PathLike[str], device: str = "auto") -> None:
        device = device_name(device)
        folder = RunFolder(path)
        experiment, record, checkpoint = folder.experiment(), folder.record(), newest_checkpoint(folder.checkpoints)
        self.record, self.checkpoint = record, checkpoint
        self.status: str = record["status"]
        self.env_steps: int = checkpoint.progress["env_steps"]
        # The memory limit of training belongs to the machine that trained.
        self.backend = in_process_backend(device, experiment.resources.pool.model_copy(update={"memory_gb": None}))
        models = locate_models(experiment, revisions_in(record), training=False)
        spec = AgentSpec(experiment, Task(**record["task"]), models, statistics=checkpoint.group("statistics"))
        self.spec = replace(spec, infos=self.backend.describe(models, envs=1))
        self.spec.require_same_models(record["models"])
        with torch.random.fork_rng(devices=[]):
            self.policy = Policy(self.spec.policy).eval().requires_grad_(False)
        try:
            self.policy.load_state_dict(
                {name: torch.tensor(array) for name, array in checkpoint.group("policy").items()}
            )
        except RuntimeError as error:
            cause = " ".join(str(error).split())[:300]
            raise UserError(
                f"{folder.path}/config.yaml does not fit the checkpoint; undo its edits ({cause})"
            ) from None


class BatchedAgent:
    """The policy and its memory for a fixed number of envs."""

    def __init__(self, run: TrainedRun, envs: int) -> None:
        self._policy, self._task, spec = run.policy, run.spec.task, run.spec
        self._client = spec.client(run.backend, uuid.uuid4().hex, envs) if spec.models else None
        self._state = torch.zeros(envs, 2 * spec.policy.lstm_width)

    def logits(self, observations: Sequence[Any], steps: Sequence[int]) -> Tensor:
        """[B, A] for each env's observation and its step number; step 0 forgets the episode before."""
        return self.step(observations, steps)[0]

    def step(self, observations: Sequence[Any], steps: Sequence[int]) -> tuple[Tensor, Tensor]:
        """`logits`, and the values [B, heads]. R2D2's is its best Q, rescaled by h."""
        parts = [self._task.policy_inputs(observation) for observation in observations]
        inputs = {name: torch.from_numpy(np.stack([part[name] for part in parts])) for name in parts[0]}
        if self._client:
            inputs["history"] = torch.from_numpy(self._client.step([part["image"] for part in parts], steps).history)
        inputs["state"] = torch.where(torch.tensor(steps)[:, None] == 0, 0.0, self._state)
        logits, values, state = self._policy.step(inputs)
        self._state = self._state if state is None else state
        if not self._policy.spec.learns_q:
            return logits, values
        best = q_values(logits, values).amax(dim=1, keepdim=True)
        return epsilon_greedy(logits, torch.tensor([EVALUATION_EPSILON])), best

    def close(self) -> None:
        if self._client:
            self._client.close()


def choose_action(logits: Tensor, generator: np.random.Generator, greedy: bool) -> int:
    """The likeliest action, or a sample by the Gumbel-max rule. [A] -> an index."""
    return int(np.argmax(logits.numpy() + (0 if greedy else generator.gumbel(size=len(logits)))))


class Agent:
    """Acts in one env. Build one with `load_agent`."""

    def __init__(self, run: TrainedRun, seed: int | None) -> None:
        self._actor = BatchedAgent(run, envs=1)
        self._generator = np.random.default_rng(seed)
        self._step = 0

    def reset(self) -> None:
        """Forget the episode. Call it whenever the env is reset."""
        self._step = 0

    def act(self, observation: Any, *, greedy: bool = False) -> int:
        """An action for an observation of `make_env`, or for the image alone if the task's goal never changes.

        It samples from the policy, as training does; R2D2 with an epsilon of 0.001. Each call is one step of the
        agent's memory.
        """
        [logits] = self._actor.logits([observation], [self._step])
        self._step += 1
        return choose_action(logits, self._generator, greedy)


def load_agent(run: str | os.PathLike[str], *, seed: int | None = None, device: str = "auto") -> Agent:
    """The agent of a run folder's newest checkpoint. `seed` fixes its sampling; `device` is for the frozen models."""
    return Agent(TrainedRun(run, device), seed)
