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
from helm_rllib.config.env import EnvSettings
from helm_rllib.config.plug_ins import edited_plug_ins, plug_in_records, warn_of_edits
from helm_rllib.config.schema import ACTING, plug_ins_of
from helm_rllib.config.values import device_name
from helm_rllib.envs.task import Task
from helm_rllib.networks.actions import choose_action
from helm_rllib.networks.state import load_into
from helm_rllib.serving.hosting import in_process_backend
from helm_rllib.serving.locating import locate_models, with_recorded_precisions, with_saved_students
from helm_rllib.serving.protocol import Backend
from helm_rllib.serving.server import InProcess
from helm_rllib.storage.checkpoints import Checkpoint
from helm_rllib.storage.run_folder import RunFolder, revisions_in


class TrainedPolicy:
    """A checkpoint's policy, with a server for its frozen models."""

    def __init__(self, spec: AgentSpec, backend: Backend, checkpoint: Checkpoint) -> None:
        self.backend = backend
        self.checkpoint = checkpoint
        self.env_steps: int = checkpoint.progress["env_steps"]
        self.evidence: list[str] = checkpoint.progress["evidence"]  # of training's episodes
        infos = backend.describe(spec.models, envs=1)
        self.spec = replace(spec, infos=infos, statistics=checkpoint.group("statistics"))
        with torch.random.fork_rng(devices=[]):
            self.policy = Policy(self.spec.policy).eval().requires_grad_(False)
        self.check_models()
        load_into(self.policy, checkpoint.group("policy"))

    def check_models(self) -> None:
        """Called once they have loaded."""


class TrainedRun(TrainedPolicy):
    """A run's policy and the frozen models of its memory, in this process. By default that of its newest checkpoint."""

    backend: InProcess

    def __init__(self, path: str | os.PathLike[str], device: str = "auto", env_steps: int | None = None) -> None:
        device = device_name(device)
        folder = RunFolder(path)
        experiment = folder.experiment()
        self.record = record = folder.record()
        self.status: str = record["status"]
        checkpoint = folder.newest_checkpoint() if env_steps is None else folder.checkpoint_at(env_steps)
        folder.look_for_modules()
        warn_of_edits(edited_plug_ins(record.get("plug_ins", {}), plug_in_records(plug_ins_of(experiment, ACTING))))
        task = Task(**record["task"])
        # The memory limit of training belongs to the machine that trained.
        backend = in_process_backend(device, experiment.resources.pool.model_copy(update={"memory_gb": None}))
        models = locate_models(experiment, revisions_in(record), training=False, has_image=task.has_image)
        models = with_saved_students(with_recorded_precisions(models, record["models"]), checkpoint.group("students"))
        super().__init__(AgentSpec(experiment, task, models), backend, checkpoint)
        if record.get("settings", {}).get("env.id", repr(experiment.env.id)) != repr(experiment.env.id):
            self.evidence = []

    def check_models(self) -> None:
        self.spec.require_same_models(self.record["models"])

    def move_to(self, env: EnvSettings) -> None:
        """Play another env, with the same spaces."""
        if env.id != self.spec.experiment.env.id:
            self.evidence = []
        self.spec = replace(self.spec, experiment=self.spec.experiment.model_copy(update={"env": env}))


class BatchedAgent:
    """The policy and its memory for a fixed number of envs."""

    def __init__(self, run: TrainedPolicy, envs: int, task: Task | None = None) -> None:
        self._policy = run.policy
        self._task = task or run.spec.task
        self._client = run.spec.client(run.backend, uuid.uuid4().hex, envs)
        self._grounder = run.spec.new_grounder()
        self._state = torch.zeros(envs, run.policy.state_size)

    def logits(self, observations: Sequence[Any], steps: Sequence[int]) -> Tensor:
        """[B, L] for each env's observation and its step number; step 0 forgets the episode before."""
        return self.step(observations, steps)[0]

    def step(self, observations: Sequence[Any], steps: Sequence[int]) -> tuple[Tensor, Tensor]:
        """`logits`, and the values [B, heads]. R2D2's is its best Q, rescaled by h."""
        parts = [self._task.policy_inputs(observation) for observation in observations]
        inputs = {name: torch.from_numpy(np.stack([part[name] for part in parts])) for name in parts[0]}
        frames = [self._task.frozen_input(part) for part in parts]
        added = dict(self._client.step(frames, steps).inputs)
        if self._grounder:
            added |= self._grounder.inputs(frames, inputs["goal"].numpy())
        inputs |= {name: torch.from_numpy(x) for name, x in added.items()}
        inputs["state"] = torch.where(torch.tensor(steps)[:, None] == 0, 0.0, self._state)
        logits, values, state = self._policy.step(inputs)
        self._state = self._state if state is None else state
        if not self._policy.spec.learns_q:
            return logits, values
        best = q_values(logits, values).amax(dim=1, keepdim=True)
        return epsilon_greedy(logits, torch.tensor([EVALUATION_EPSILON])), best

    def close(self) -> None:
        self._client.close()


class Agent:
    """Acts in one env. Build one with `load_agent`."""

    def __init__(self, run: TrainedRun, seed: int | None) -> None:
        self._task = run.spec.task
        self._actor = BatchedAgent(run, envs=1)
        self._generator = np.random.default_rng(seed)
        self._step = 0

    def reset(self) -> None:
        """Forget the episode. Call it whenever the env is reset."""
        self._step = 0

    def act(self, observation: Any, *, greedy: bool = False) -> Any:
        """An action for an observation of `make_env`, or for its image or vector alone if that is all it sees.

        The action is an int for a Discrete space, and otherwise an array.

        It samples from the policy, as training does; R2D2 with an epsilon of 0.001. Each call is one step of the
        agent's memory.
        """
        [logits] = self._actor.logits([observation], [self._step])
        self._step += 1
        return self._task.env_action(choose_action(self._task.spec.actions, logits, self._generator, greedy))


def load_agent(run: str | os.PathLike[str], *, seed: int | None = None, device: str = "auto") -> Agent:
    """The agent of a run folder's newest checkpoint. `seed` fixes its sampling; `device` is for the frozen models."""
    return Agent(TrainedRun(run, device), seed)
