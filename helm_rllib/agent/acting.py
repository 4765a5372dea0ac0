"""A trained agent that needs no Ray."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helm_rllib.agent.policy import Policy
from helm_rllib.agent.spec import AgentSpec
from helm_rllib.algorithms.q_learning import EVALUATION_EPSILON, epsilon_greedy, q_values
from helm_rllib.config.plug_ins import edited_plug_ins, plug_in_records, warn_of_edits
from helm_rllib.config.schema import ACTING, plug_ins_of
from helm_rllib.config.values import device_name
from helm_rllib.envs.task import Task
from helm_rllib.networks.state import load_into
from helm_rllib.serving.hosting import in_process_backend
from helm_rllib.serving.locating import locate_models
from helm_rllib.storage.run_folder import RunFolder, look_for_plug_ins, revisions_in


class TrainedRun:
    """A run's newest policy and the frozen models of its memory, in this process."""

    def __init__(self, path: str | os.PathLike[str], device: str = "auto") -> None:
        device = device_name(device)
        folder = RunFolder(path)
        experiment = folder.experiment()
        self.record = record = folder.record()
        self.checkpoint = checkpoint = folder.newest_checkpoint()
        self.status: str = record["status"]
        self.env_steps: int = checkpoint.progress["env_steps"]
        look_for_plug_ins(record)
        warn_of_edits(edited_plug_ins(record.get("plug_ins", {}), plug_in_records(plug_ins_of(experiment, ACTING))))
        # The memory limit of training belongs to the machine that trained.
        self.backend = in_process_backend(device, experiment.resources.pool.model_copy(update={"memory_gb": None}))
        models = locate_models(experiment, revisions_in(record), training=False)
        spec = AgentSpec(experiment, Task(**record["task"]), models, statistics=checkpoint.group("statistics"))
        self.spec = replace(spec, infos=self.backend.describe(models, envs=1))
        self.spec.require_same_models(record["models"])
        with torch.random.fork_rng(devices=[]):
            self.policy = Policy(self.spec.policy).eval().requires_grad_(False)
        load_into(self.policy, checkpoint.group("policy"))


class BatchedAgent:
    """The policy and its memory for a fixed number of envs."""

    def __init__(self, run: TrainedRun, envs: int) -> None:
        self._policy = run.policy
        self._task = run.spec.task
        self._client = run.spec.client(run.backend, uuid.uuid4().hex, envs)
        self._state = torch.zeros(envs, run.policy.state_size)

    def logits(self, observations: Sequence[Any], steps: Sequence[int]) -> Tensor:
        """[B, A] for each env's observation and its step number; step 0 forgets the episode before."""
        return self.step(observations, steps)[0]

    def step(self, observations: Sequence[Any], steps: Sequence[int]) -> tuple[Tensor, Tensor]:
        """`logits`, and the values [B, heads]. R2D2's is its best Q, rescaled by h."""
        parts = [self._task.policy_inputs(observation) for observation in observations]
        inputs = {name: torch.from_numpy(np.stack([part[name] for part in parts])) for name in parts[0]}
        inputs |= {name: torch.from_numpy(x) for name, x in self._client.step(parts, steps).inputs.items()}
        inputs["state"] = torch.where(torch.tensor(steps)[:, None] == 0, 0.0, self._state)
        logits, values, state = self._policy.step(inputs)
        self._state = self._state if state is None else state
        if not self._policy.spec.learns_q:
            return logits, values
        best = q_values(logits, values).amax(dim=1, keepdim=True)
        return epsilon_greedy(logits, torch.tensor([EVALUATION_EPSILON])), best

    def close(self) -> None:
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
