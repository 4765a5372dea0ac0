"""All that the inspector's page shows, as plain data."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from PIL import Image

from helm_rllib.agent.acting import TrainedRun
from helm_rllib.agent.evaluation import fresh_env, task_in
from helm_rllib.agent.video import view_of
from helm_rllib.analysis.inspector.actions import action_rows
from helm_rllib.analysis.inspector.episode import Episode, after_wipes, play_episode
from helm_rllib.analysis.inspector.novelty import novelty_of
from helm_rllib.analysis.inspector.recall import Recall, recall_of
from helm_rllib.analysis.inspector.scenery import Maps
from helm_rllib.analysis.page import png_uri
from helm_rllib.config.exploration import BonusSettings
from helm_rllib.envs.outcomes import success_rule
from helm_rllib.errors import UserError
from helm_rllib.exploration.pipeline import decayed_scale
from helm_rllib.frozen.embedding_cache import frame_key
from helm_rllib.frozen.sources import labelled
from helm_rllib.storage.run_folder import revisions_in

_EVERY_WIPE_UP_TO, _SPACED_WIPES = 64, 32
_ATTENDED, _MAX_FRAME_SIDE = 6, 192


def content_of(run: TrainedRun, seed: int, max_steps: int, wipe_at: int | None) -> dict[str, Any]:
    experiment, task, maps, played_on = run.spec.experiment, run.spec.task, Maps(), None
    remembers = experiment.memory.method != "none"
    if wipe_at and not remembers:
        raise UserError("this agent has no memory to wipe; leave out --wipe-at")
    with fresh_env(run, experiment.env, seed) as env:
        task_in(run, env)
        episode = play_episode(run, env, seed, max_steps, watch=maps.add)
        rows = action_rows(env, task, episode.actions)
        if wipe_at:
            if wipe_at >= len(episode):
                raise UserError(
                    f"--wipe-at is {wipe_at}, but the agent's last action here is at step {len(episode) - 1}; "
                    "lower it, or choose another --seed"
                )
            played_on = _played_on(run, episode, play_episode(run, env, seed, max_steps, wipe_at), wipe_at, maps)
    wipes = after_wipes(run, episode, _wipe_steps(len(episode), wipe_at)) if remembers else {}
    recall = recall_of(run, [task.frozen_input(task.policy_inputs(each)) for each in episode.observations[:-1]])
    novelty = novelty_of(run, episode)
    bonus = experiment.exploration
    return {
        "env": experiment.env.id,
        "methods": [experiment.algorithm.name, experiment.memory.method, bonus.method],
        "models": list(map(labelled, revisions_in(run.record))),
        "trained": f"{run.env_steps:,} env steps ({run.status})",
        "seed": seed,
        "ending": _ending(run, episode),
        "frames": _pictures([view_of(task, each) for each in episode.observations], _MAX_FRAME_SIDE),
        "maps": _pictures(maps.pictures),
        "path": _rounded(maps.path(episode.infos)),
        "goals": [observation.get("goal") for observation in episode.observations],
        "captions": [text if isinstance(text := info.get("caption"), str) else None for info in episode.infos],
        "hasImage": task.has_image,
        **rows,
        "rewards": episode.rewards,
        "probabilities": _rounded(episode.probabilities),
        "values": np.stack(episode.values).tolist(),
        "remembers": remembers,
        "wipes": {step: _rounded(probabilities) for step, probabilities in wipes.items()},
        "playedOn": played_on,
        "recall": recall and _recall(recall),
        "novelty": novelty and novelty._asdict(),
        "isWhitened": bonus.method == "novelty",
        "bonusScale": decayed_scale(bonus, run.env_steps)
        if isinstance(bonus, BonusSettings) and bonus.weighting == "fixed"
        else None,
    }


def _wipe_steps(length: int, chosen: int | None) -> list[int]:
    spaced = range(1, length) if length <= _EVERY_WIPE_UP_TO else np.linspace(1, length - 1, _SPACED_WIPES)
    return sorted({*map(int, spaced), *([chosen] if chosen else [])})


def _played_on(run: TrainedRun, episode: Episode, wiped: Episode, step: int, maps: Maps) -> dict[str, Any]:
    if not data_equivalence(episode.observations[: step + 1], wiped.observations[: step + 1], exact=True):
        raise UserError("the env does not repeat by its seed, so --wipe-at cannot replay the episode; leave it out")
    path = maps.path([*episode.infos, *wiped.infos]) if maps.pictures else None
    return {
        "step": step,
        "ending": _ending(run, wiped),
        "path": None if path is None else _rounded(path[len(episode) + 1 :]),
    }


def _ending(run: TrainedRun, episode: Episode) -> str:
    how = "cut short by --max-steps"
    if outcome := episode.outcome:
        success = success_rule(run.spec.experiment.env, [*run.evidence, outcome.evidence]).of(outcome)
        how = {True: "success", False: "failure", None: "the end" if outcome.terminated else "the time limit"}[success]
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
