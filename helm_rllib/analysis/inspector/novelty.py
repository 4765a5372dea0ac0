"""The bonus that an episode's observations would earn, with the networks and normalisers of the last checkpoint."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from helm_rllib.agent.acting import TrainedRun
from helm_rllib.agent.spec import locate_models
from helm_rllib.analysis.inspector.episode import Episode
from helm_rllib.config.exploration import Bonus, Episodic, Lifelong, PositionEpisodic
from helm_rllib.envs.goals import word_codes
from helm_rllib.envs.task import caption_in, position_in
from helm_rllib.exploration.distillation import lifelong_factor
from helm_rllib.exploration.episodic import EpisodicNovelty, bin_of
from helm_rllib.exploration.state import BonusState
from helm_rllib.exploration.transitions import Transitions, padded
from helm_rllib.serving.protocol import Models
from helm_rllib.storage.run_folder import revisions_in

_SHOWN, _CHUNK = 6, 64
_Nearest = dict[int, list[tuple[int, float]]]


class Novelty(NamedTuple):
    bonus: dict[int, float]  # by the step whose observation earns it, before `bonus_scale`
    nearest: _Nearest  # earlier steps, with their squared distance over the mean one


@torch.no_grad()
def novelty_of(run: TrainedRun, episode: Episode) -> Novelty | None:
    """None without a bonus."""
    settings = run.spec.experiment.exploration
    if not isinstance(settings, Bonus):
        return None
    state = BonusState(replace(run.spec.bonus, given=run.checkpoint.group("given"))).eval()
    state.load_state_dict({name: torch.tensor(array) for name, array in run.checkpoint.group("bonus").items()})
    errors = _errors(state, episode, isinstance(settings, Lifelong) and settings.reads == "caption")
    steps, bonus, nearest = list(range(1, len(episode) + 1)), errors, _Nearest()
    if isinstance(settings, Episodic):
        due = range(0, len(episode) + 1, settings.stride)
        scores, nearest = _episodic(settings, state, _embeddings(run, settings, state, episode, due), due)
        steps, bonus = list(due[1:]), torch.tensor(scores[1:])
        if errors is not None:
            bonus = bonus * lifelong_factor(state.errors.standardise(errors[settings.stride - 1 :: settings.stride]))
    assert bonus is not None
    bonus = state.bonuses.standardise(bonus) if settings.normalise else bonus
    return Novelty(dict(zip(steps, bonus.tolist(), strict=True)), nearest)


def _errors(state: BonusState, episode: Episode, reads_captions: bool) -> Tensor | None:
    """[T], of the observations after the first."""
    if state.lifelong is None:
        return None
    frames, order = torch.from_numpy(np.stack(episode.frames)), torch.arange(len(episode))
    captions = padded([word_codes(caption_in(info) if reads_captions else "") for info in episode.infos[1:]])
    steps = Transitions(frames, order, order + 1, torch.tensor(episode.actions), torch.from_numpy(captions), order)
    steps = state.shuffled.relabel(steps) if state.shuffled else steps
    return torch.cat([state.lifelong(steps.subset(part)) for part in order.split(_CHUNK)])


def _embeddings(run: TrainedRun, settings: Episodic, state: BonusState, episode: Episode, due: range) -> np.ndarray:
    frames, infos = episode.frames[:: due.step], episode.infos[:: due.step]
    if isinstance(settings, PositionEpisodic):
        positions = np.stack([position_in(info) for info in infos])
        return bin_of(positions, settings.bin_size) if settings.is_discrete else positions
    if state.controllable:
        return torch.cat(list(map(state.controllable.embed, torch.from_numpy(np.stack(frames)).split(_CHUNK)))).numpy()
    spec = locate_models(run.spec.experiment, revisions_in(run.record)).bonus_encoder
    assert spec
    models = Models(bonus_encoder=spec)
    replace(run.spec, models=models, infos=run.backend.describe(models, 1)).require_same_models(run.record["models"])
    return run.backend.store.encoder(spec).embed_all(list(map(caption_in, infos)) if settings.reads else frames)


def _episodic(
    settings: Episodic, state: BonusState, embeddings: np.ndarray, due: range
) -> tuple[list[float], _Nearest]:
    one_hot = isinstance(settings, PositionEpisodic) and settings.is_discrete
    novelty, scale = EpisodicNovelty(1, settings.neighbours, settings.capacity, one_hot=one_hot), state.distance_scale()
    scores, nearest = [], {}
    for number, embedding in enumerate(embeddings):
        scale, [score], _ = novelty.step(scale, [embedding], [number == 0])
        scores.append(float(score))
        differences = embeddings[max(0, number - settings.capacity) : number][::-1] - embedding  # the newest first
        distances = 2.0 * differences.any(axis=1) if one_hot else np.einsum("ne,ne->n", differences, differences)
        nearest[due[number]] = [
            (due[number - 1 - int(age)], float(distances[age]) / (scale.mean or 1))
            for age in distances.argsort(kind="stable")[: min(_SHOWN, settings.neighbours)]
        ]
    return scores, nearest
