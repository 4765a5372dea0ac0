"""The bonus that an episode's observations would earn, with the networks and normalisers of the checkpoint."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from helm_rllib.agent.acting import TrainedRun
from helm_rllib.agent.replaying import Played, for_its_bonus, recorded_pieces, vector_steps
from helm_rllib.analysis.inspector.episode import Episode
from helm_rllib.exploration.base import Nearest
from helm_rllib.exploration.pipeline import score_pieces
from helm_rllib.networks.state import load_into
from helm_rllib.serving.locating import locate_models, with_recorded_precisions, with_saved_students
from helm_rllib.storage.run_folder import revisions_in


class Novelty(NamedTuple):
    bonus: dict[int, float]  # by the step whose observation earns it, before `bonus_scale`
    nearest: Nearest


@torch.no_grad()
def novelty_of(run: TrainedRun, episode: Episode) -> Novelty | None:
    """None without a bonus."""
    spec = replace(run.spec, from_source_run=run.checkpoint.group("from_source_run"))
    models = locate_models(spec.experiment, revisions_in(run.record), has_image=spec.task.has_image)
    models = with_recorded_precisions(models, run.record["models"])
    spec = for_its_bonus(spec, with_saved_students(models, run.checkpoint.group("students")), run.backend)
    spec.require_same_models(run.record["models"])
    if (bonus := spec.new_bonus()) is None:
        return None
    normaliser = bonus.normaliser()
    load_into(bonus, run.checkpoint.group("bonus"))
    load_into(normaliser, run.checkpoint.group("normaliser"))
    played = [Played(episode.observations, episode.infos, episode.actions)]
    steps = vector_steps(spec, bonus, run.backend, played)
    scores = score_pieces(bonus, normaliser, recorded_pieces(bonus, steps, played), total=None)
    by_step = {int(t) + 1: float(scores.bonus[t]) for t in np.flatnonzero(scores.is_scored)}
    return Novelty(by_step, bonus.nearest(steps))
