"""A bonus over an episode that has been played already."""

import contextlib
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from helm_rllib.agent.spec import AgentSpec
from helm_rllib.config.exploration import GoalNoveltySettings
from helm_rllib.envs.infos import read_info
from helm_rllib.exploration.base import Bonus, Step
from helm_rllib.exploration.pipeline import Recorder, due_rows, step_of
from helm_rllib.exploration.transitions import Piece
from helm_rllib.serving.protocol import Backend, Models


@dataclass(frozen=True)
class Played:
    """T actions of the policy from an episode's start, and the T + 1 observations and infos around them."""

    observations: Sequence[Any]
    infos: Sequence[Mapping[str, Any]]
    actions: Sequence[Any]


def for_its_bonus(spec: AgentSpec, models: Models, backend: Backend) -> AgentSpec:
    """With the bonus's frozen encoder loaded, and no other model."""
    models = Models(bonus_encoder=models.bonus_encoder)
    return replace(spec, models=models, infos=backend.describe(models, 1))


def vector_steps(spec: AgentSpec, bonus: Bonus, backend: Backend, episodes: Sequence[Played]) -> list[Step]:
    """What a runner would show the bonus, had its envs played these equally long episodes."""
    reads = bonus.settings.reads
    grounder = spec.new_grounder() if isinstance(bonus.settings, GoalNoveltySettings) else None
    steps = []
    with contextlib.closing(spec.client(backend, uuid.uuid4().hex, len(episodes))) as client:
        for age in range(len(episodes[0].observations)):
            ages = np.full(len(episodes), age)
            rows = [spec.task.policy_inputs(episode.observations[age]) for episode in episodes]
            infos = [read_info(episode.infos[age], reads) for episode in episodes]
            frames = [spec.task.frozen_input(row) for row in rows]
            frozen = client.step(frames, ages, due_rows(bonus.settings, ages), infos).bonus_embeddings
            arrays = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
            if grounder:
                arrays |= grounder.inputs(frames, arrays["goal"])
            inputs = {name: torch.from_numpy(array) for name, array in arrays.items()}
            steps.append(step_of(bonus, inputs, ages, infos, frozen))
    return steps


def recorded_pieces(bonus: Bonus, steps: Sequence[Step], episodes: Sequence[Played]) -> list[Piece]:
    """What that runner would send to the learner."""
    recorder = Recorder(bonus, len(episodes))
    records = np.stack([recorder(step) for step in steps], axis=1) if recorder else None
    frames = torch.stack([step.frames for step in steps], dim=1).numpy()
    return [
        Piece(
            frames[row],
            np.array(episode.actions),
            age=0,
            records=None if records is None else records[row, 1:],
            captions=[info["caption"] for info in episode.infos[1:]] if bonus.settings.reads == "caption" else None,
        )
        for row, episode in enumerate(episodes)
    ]
