"""All that the inspector's page shows, as plain data."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from helm_rllib.agent.acting import TrainedRun
from helm_rllib.analysis.inspector.episode import Episode, after_wipes, play_episode
from helm_rllib.analysis.inspector.novelty import novelty_of
from helm_rllib.analysis.inspector.recall import Recall, recall_of
from helm_rllib.analysis.inspector.scenery import Maps, action_names
from helm_rllib.analysis.page import png_uri
from helm_rllib.config.exploration import BonusSettings
from helm_rllib.config.schema import model_names
from helm_rllib.envs.task import build_env
from helm_rllib.errors import UserError
from helm_rllib.exploration.pipeline import decayed_scale
from helm_rllib.frozen.embedding_cache import frame_key
from helm_rllib.frozen.sources import labelled

_EVERY_WIPE_UP_TO, _SPACED_WIPES = 64, 32
_ATTENDED, _MAX_FRAME_SIDE = 6, 192


def content_of(run: TrainedRun, seed: int, max_steps: int, wipe_at: int | None) -> dict[str, Any]:
    experiment, task, maps, played_on = run.spec.experiment, run.spec.task, Maps(), None
    remembers = experiment.memory.method != "none"
    if wipe_at and not remembers:
        raise UserError("this agent has no memory to wipe; leave out --wipe-at")
    with build_env(experiment.env, task.module_folder) as env:
        episode, names = play_episode(run, env, seed, max_steps, watch=maps.add), action_names(env, task.actions)
        if wipe_at:
            if wipe_at >= len(episode):
                raise UserError(
                    f"--wipe-at is {wipe_at}, but the agent's last action here is at step {len(episode) - 1}; "
                    "lower it, or choose another --seed"
                )
            played_on = _played_on(episode, play_episode(run, env, seed, max_steps, wipe_at), wipe_at, maps)
    wipes = after_wipes(run, episode, _wipe_steps(len(episode), wipe_at)) if remembers else {}
    recall, novelty, bonus = recall_of(run, episode.frames[:-1]), novelty_of(run, episode), experiment.exploration
    return {
        "env": experiment.env.id,
        "methods": [experiment.algorithm.name, experiment.memory.method, bonus.method],
        "models": list(dict.fromkeys(map(labelled, model_names(experiment)))),
        "trained": f"{run.env_steps:,} env steps ({run.status})",
        "seed": seed,
        "ending": _ending(episode),
        "frames": _pictures(episode.frames, _MAX_FRAME_SIDE),
        "maps": _pictures(maps.pictures),
        "path": _rounded(maps.path(episode.infos)),
        "goals": [observation.get("goal") for observation in episode.observations],
        "captions": [text if isinstance(text := info.get("caption"), str) else None for info in episode.infos],
        "actionNames": names,
        "actions": episode.actions,
        "rewards": episode.rewards,
        "probabilities": _rounded(episode.probabilities),
        "values": np.stack(episode.values).tolist(),
        "remembers": remembers,
        "wipes": {step: _rounded(probabilities) for step, probabilities in wipes.items()},
        "playedOn": played_on,
        "recall": recall and _recall(recall),
        "novelty": novelty and novelty._asdict(),
        "bonusScale": isinstance(bonus, BonusSettings) and decayed_scale(bonus, run.env_steps),
    }


def _wipe_steps(length: int, chosen: int | None) -> list[int]:
    spaced = range(1, length) if length <= _EVERY_WIPE_UP_TO else np.linspace(1, length - 1, _SPACED_WIPES)
    return sorted({*map(int, spaced), *([chosen] if chosen else [])})


def _played_on(episode: Episode, wiped: Episode, step: int, maps: Maps) -> dict[str, Any]:
    if not np.array_equal(episode.frames[: step + 1], wiped.frames[: step + 1]):
        raise UserError("the env does not repeat by its seed, so --wipe-at cannot replay the episode; leave it out")
    path = maps.path([*episode.infos, *wiped.infos]) if maps.pictures else None
    return {
        "step": step,
        "ending": _ending(wiped),
        "path": None if path is None else _rounded(path[len(episode) + 1 :]),
    }


def _ending(episode: Episode) -> str:
    how = "cut short by --max-steps"
    if episode.outcome:
        how = {True: "success", False: "failure", None: "the time limit"}[episode.outcome.success]
    return f"{how} after {len(episode):,} steps, with a return of {sum(episode.rewards):.3g}"


def _recall(recall: Recall) -> dict[str, Any]:
    """Each step's attention is the mean over the layers, and then each layer's."""
    attention = [[_attended(row, t) for row in (rows.mean(0), *rows)] for t, rows in enumerate(recall.attention)]
    tokens = [[(name, round(cosine, 3)) for name, cosine in step] for step in recall.tokens]
    return {"attention": attention, "tokens": tokens, "unnamed": recall.unnamed}


def _attended(by_age: np.ndarray, step: int) -> dict[str, Any]:
    ages = 1 + (-by_age[1:]).argsort(kind="stable")[:_ATTENDED]
    most = [(step - int(age), _rounded(by_age[age])) for age in ages]
    return {"now": _rounded(by_age[0]), "earlier": _rounded(by_age[1:].sum()), "most": most}


def _rounded(shares: Any) -> Any:
    return None if shares is None else np.asarray(shares, np.float64).round(4).tolist()


def _pictures(images: Sequence[np.ndarray], max_side: int | None = None) -> dict[str, Any]:
    """The distinct ones, and which of them each is."""
    keys, uris = list(map(frame_key, images)), {}
    for key, image in dict(zip(keys, images, strict=True)).items():
        picture = Image.fromarray(image)
        if max_side:
            picture.thumbnail((max_side, max_side))
        picture.save(file := io.BytesIO(), "PNG")
        uris[key] = png_uri(file.getvalue())
    numbers = {key: number for number, key in enumerate(uris)}
    return {"uris": list(uris.values()), "at": [numbers[key] for key in keys]}
