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

from helm_rllib.agent.policy import input_ids
from helm_rllib.config.exploration import CaptionEpisodic, Episodic, ImageEpisodic, PositionEpisodic, VisualEpisodic
from helm_rllib.exploration.episodic import EpisodicNovelty, RunningMean, bin_of
from helm_rllib.rllib.context import RunContext
from helm_rllib.rllib.module import NEXT_STATE, AgentModule
from helm_rllib.serving.client import FrozenClient

BONUS = "bonus"  # per step: the raw bonus, and the sum and count of the distances behind it
SLOT = "slot"  # of an episode's env within its runner
_EMBEDDINGS = "bonus_embeddings"

Batch = dict[str, Any]
Episodes = list[SingleAgentEpisode]


def _due(episodes: Episodes, stride: int) -> list[int]:
    """The envs whose newest observation is scored. `t` counts from the episode's start; len() restarts at each cut."""
    return [row for row, episode in enumerate(episodes) if episode.t % stride == 0]


class PolicyInputs(ConnectorV2):
    """Adds the frozen history or the LSTM's state to each newest observation, and batches the observations.

    They are stored with the step, so the learner never runs a frozen model.
    """

    def __init__(self, context: RunContext, device: torch.device | None) -> None:
        self._context, self._device = context, device
        self._client: FrozenClient | None = None
        self.runner_index = 0
        self.serves_in_process = bool(context.spec.models) and context.pool is None
        super().__init__()

    def recompute_output_observation_space(self, observations: gym.spaces.Dict, actions: gym.Space) -> gym.Space:
        spec = self._context.spec.policy
        widths = {"history": spec.history_width, "state": 2 * spec.lstm_width}
        added = {name: gym.spaces.Box(-np.inf, np.inf, (width,), np.float32) for name, width in widths.items() if width}
        return gym.spaces.Dict({**observations.spaces, **added})

    def __call__(self, *, batch: Batch, episodes: Episodes, shared_data: dict[str, Any], **_: Any) -> Batch:
        spec = self._context.spec
        observations = [dict(episode.get_observations(-1)) for episode in episodes]
        inputs = {name: np.stack([each[name] for each in observations]) for name in observations[0]}
        added = {}
        for slot, episode in enumerate(episodes):
            episode.custom_data[SLOT] = slot
        if spec.models:
            settings, frames = spec.experiment.exploration, [each["image"] for each in observations]
            rows = _due(episodes, settings.stride) if isinstance(settings, ImageEpisodic | CaptionEpisodic) else []
            captions = (
                [each.get_infos(-1)["caption"] for each in episodes] if isinstance(settings, CaptionEpisodic) else None
            )
            outputs = self._connect(len(episodes)).step(frames, [episode.t for episode in episodes], rows, captions)
            shared_data[_EMBEDDINGS] = outputs.bonus_embeddings
            if outputs.history is not None:
                added["history"] = outputs.history
        if width := 2 * spec.policy.lstm_width:
            blank = np.zeros(width, np.float32)
            states = [episode.get_extra_model_outputs(NEXT_STATE, -1) if episode.t else blank for episode in episodes]
            added["state"] = np.stack(states)
        if added:
            for row, (episode, observation) in enumerate(zip(episodes, observations, strict=True)):
                episode.observation_space = self.observation_space
                episode.set_observations(new_data=observation | {k: v[row] for k, v in added.items()}, at_indices=-1)
        inputs |= added | input_ids(inputs)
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
            self._client = self._context.spec.client(backend, f"{self._context.name}{owner}", envs)
        return self._client


class EpisodicBonus(ConnectorV2):
    """Stores each step's bonus beside its reward, never in it, so the logged return stays the task's own."""

    def __init__(self, settings: Episodic) -> None:
        super().__init__()
        self._settings = settings
        self._is_discrete = isinstance(settings, PositionEpisodic) and settings.is_discrete
        self._novelty: EpisodicNovelty | None = None
        self._shared = self._scale = RunningMean()

    def __call__(
        self, *, rl_module: AgentModule, batch: Batch, episodes: Episodes, shared_data: dict[str, Any], **_: Any
    ) -> Batch:
        sizes = len(episodes), self._settings.neighbours, self._settings.capacity
        self._novelty = self._novelty or EpisodicNovelty(*sizes, one_hot=self._is_discrete)
        shared = rl_module.bonus.distance_scale()
        if shared != self._shared:  # the learner has pooled every runner's distances
            self._shared = self._scale = shared
        first = [episode.t == 0 for episode in episodes]
        embeddings = self._embeddings(rl_module, batch, episodes, shared_data)
        self._scale, bonuses, distances = self._novelty.step(self._scale, embeddings, first)
        for episode, bonus, near in zip(episodes, bonuses, distances, strict=True):
            if episode.t:
                if BONUS not in episode.extra_model_outputs:
                    episode.extra_model_outputs[BONUS] = InfiniteLookbackBuffer()
                episode.extra_model_outputs[BONUS].append(np.array([bonus, near.sum(), len(near)]))
        return batch

    def _embeddings(
        self, module: AgentModule, batch: Batch, episodes: Episodes, shared_data: dict[str, Any]
    ) -> list[np.ndarray | None]:
        settings, rows = self._settings, _due(episodes, self._settings.stride)
        if not rows:
            return [None] * len(episodes)
        if isinstance(settings, VisualEpisodic):
            assert module.bonus.controllable
            with torch.no_grad():
                found = list(module.bonus.controllable.embed(batch[Columns.OBS]["image"][rows]).cpu().numpy())
        elif isinstance(settings, PositionEpisodic):
            found = [episodes[row].get_infos(-1)["position"] for row in rows]
            if self._is_discrete:
                found = [bin_of(position, settings.bin_size) for position in found]
        else:
            return list(shared_data.pop(_EMBEDDINGS))
        by_row = dict(zip(rows, found, strict=True))
        return [by_row.get(row) for row in range(len(episodes))]


class OutputsToNumpy(ConnectorV2):
    """Stands in for RLlib's five default module-to-env connectors, which work env by env."""

    def __call__(self, *, batch: Batch, **_: Any) -> Batch:
        return {name: tensor.cpu().numpy() for name, tensor in batch.items()}
