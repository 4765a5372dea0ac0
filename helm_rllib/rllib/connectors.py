"""The connectors of an env runner. RLlib calls them once per vector step, with one episode per env slot."""

import uuid
from typing import Any

import gymnasium as gym
import numpy as np
import ray
import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer

from helm_rllib.exploration.pipeline import Recorder, due_rows, step_of
from helm_rllib.rllib.context import RunContext
from helm_rllib.rllib.module import NEXT_STATE, AgentModule
from helm_rllib.serving.client import FrozenClient
from helm_rllib.specs import Entry

RECORDS = "bonus"  # per step: what the bonus's scorer gave
SLOT = "slot"  # of an episode's env within its runner
RUNNER = "runner"
_EMBEDDINGS = "bonus_embeddings"

Batch = dict[str, Any]
Episodes = list[SingleAgentEpisode]


def space_of(entry: Entry) -> gym.Space:
    if entry.kind == "vector":
        return gym.spaces.Box(-np.inf, np.inf, entry.shape, np.float32)
    kind: Any = np.uint8 if entry.kind == "image" else np.int32
    return gym.spaces.Box(0, np.iinfo(kind).max, entry.shape, kind)


def _ages(episodes: Episodes) -> np.ndarray:
    """`t` counts from the episode's start; len() restarts at each cut."""
    return np.array([episode.t for episode in episodes])


def _infos(episodes: Episodes, reads: str | None) -> list[dict[str, Any]]:
    return [episode.get_infos(-1) for episode in episodes] if reads else []


class PolicyInputs(ConnectorV2):
    """Adds the frozen models' outputs and a core's state to each newest observation, and batches the observations.

    They are stored with the step, so the learner never runs a frozen model.
    """

    def __init__(self, context: RunContext, device: torch.device | None) -> None:
        self._context, self._device = context, device
        self._client: FrozenClient | None = None
        self._grounder = context.spec.new_grounder()
        self.runner_index = self.first_slot = 0
        self.serves_in_process = bool(context.spec.models) and context.pool is None
        super().__init__()

    def recompute_output_observation_space(self, observations: gym.spaces.Dict, actions: gym.Space) -> gym.Space:
        added = {
            name: space_of(entry)
            for name, entry in self._context.spec.policy.inputs.items()
            if name not in observations.spaces
        }
        return gym.spaces.Dict({**observations.spaces, **added})

    def __call__(
        self, *, rl_module: AgentModule, batch: Batch, episodes: Episodes, shared_data: dict[str, Any], **_: Any
    ) -> Batch:
        spec = self._context.spec
        observations = [dict(episode.get_observations(-1)) for episode in episodes]
        inputs = {name: np.stack([each[name] for each in observations]) for name in observations[0]}
        added: dict[str, np.ndarray] = {}
        for slot, episode in enumerate(episodes, self.first_slot):
            episode.custom_data.update({SLOT: slot, RUNNER: self.runner_index})
        if spec.models:
            ages, bonus = _ages(episodes), rl_module.bonus
            due = [] if bonus is None else due_rows(bonus.settings, ages)
            infos = [] if bonus is None else _infos(episodes, bonus.settings.reads)
            frames = [spec.task.frozen_input(observation) for observation in observations]
            outputs = self._connect(len(episodes)).step(frames, ages, due, infos)
            shared_data[_EMBEDDINGS] = outputs.bonus_embeddings
            added |= outputs.inputs
        if self._grounder:
            added |= self._grounder.inputs([spec.task.frozen_input(each) for each in observations], inputs["goal"])
        if rl_module.policy.core:
            blank = np.zeros(rl_module.policy.state_size, np.float32)
            states = [episode.get_extra_model_outputs(NEXT_STATE, -1) if episode.t else blank for episode in episodes]
            added["state"] = np.stack(states)
        if added:
            for row, (episode, observation) in enumerate(zip(episodes, observations, strict=True)):
                episode.observation_space = self.observation_space
                episode.set_observations(new_data=observation | {k: v[row] for k, v in added.items()}, at_indices=-1)
        inputs |= added
        inputs |= spec.policy.input_ids(inputs)
        batch[Columns.OBS] = {name: torch.as_tensor(x, device=self._device) for name, x in inputs.items()}
        return batch

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _connect(self, envs: int) -> FrozenClient:
        if self._client is None:
            # A restarted runner keeps its actor id, so its session replaces the one that it left behind.
            owner = ray.get_runtime_context().get_actor_id() if self.runner_index else uuid.uuid4().hex
            backend = self._context.backend(max(0, self.runner_index - 1))
            name = f"{self._context.name}{owner}/{self.first_slot}/"
            self._client = self._context.spec.client(backend, name, envs)
        return self._client


class BonusRecords(ConnectorV2):
    """Stores the scorer's record beside each step's reward, never in it, so the logged return stays the task's own."""

    def __init__(self) -> None:
        super().__init__()
        self._recorder: Recorder | None = None

    def __call__(
        self, *, rl_module: AgentModule, batch: Batch, episodes: Episodes, shared_data: dict[str, Any], **_: Any
    ) -> Batch:
        bonus = rl_module.bonus
        assert bonus is not None
        if self._recorder is None:
            rl_module.eval()  # for good, since a runner never trains
            self._recorder = Recorder(bonus, len(episodes))
        if not self._recorder:
            return batch
        infos = _infos(episodes, bonus.settings.reads)
        step = step_of(bonus, batch[Columns.OBS], _ages(episodes), infos, shared_data.pop(_EMBEDDINGS, []))
        for episode, record in zip(episodes, self._recorder(step), strict=True):
            if episode.t:
                if RECORDS not in episode.extra_model_outputs:
                    episode.extra_model_outputs[RECORDS] = InfiniteLookbackBuffer()
                episode.extra_model_outputs[RECORDS].append(record)
        return batch


class OutputsToNumpy(ConnectorV2):
    """Stands in for RLlib's five default module-to-env connectors, which work env by env."""

    def __call__(self, *, batch: Batch, **_: Any) -> Batch:
        return {name: tensor.cpu().numpy() for name, tensor in batch.items()}
