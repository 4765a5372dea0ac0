"""`policy.goal: grounded`: a random walk before training, whose captions teach where words are in a frame."""

import itertools
import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from helm_rllib.agent.spec import AgentSpec
from helm_rllib.agent.walking import Announce, holding, with_progress
from helm_rllib.envs.goals import plain_words
from helm_rllib.envs.guards import OwnGenerators
from helm_rllib.envs.infos import caption_in
from helm_rllib.envs.making import build_env
from helm_rllib.errors import UserError
from helm_rllib.frozen.embedding_cache import frame_key
from helm_rllib.frozen.student import resized
from helm_rllib.frozen.weights import seeded_initialisation
from helm_rllib.networks.grounder import CONTEXT_WORDS, Grounder, fit_grounder
from helm_rllib.seeding import Stream, derive_seed

POOR_F1 = 0.5
# The grounder learns a few scenes by heart, so most episodes are short. The long ones show what lies further in.
_EPISODE_LIMITS = (*[16] * 63, 256)
_LONGEST_HOLD = 4
_RAREST, _COMMONEST = 0.005, 0.9  # shares of the captions
_MOST_WORDS = 256
_SIDED = {"left", "right", "east", "west"}  # a mirrored frame would need another caption
_UNSEEN_SHARE = 0.08


@dataclass
class _Walk:
    frames: list[Tensor] = field(default_factory=list)  # the distinct ones
    captions: list[set[str]] = field(default_factory=list)
    episodes: list[int] = field(default_factory=list)
    goal_words: set[str] = field(default_factory=set)


def ground(spec: AgentSpec, announce: Announce) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The grounder's arrays, and what `run.json` keeps about it."""
    seed = derive_seed(spec.experiment.seed, Stream.GROUNDING)
    with seeded_initialisation(seed):
        walk = _walked(spec, seed, announce)
        words = vocabulary(walk.captions, walk.goal_words)
        if not words:
            raise UserError(
                f"no word tells the captions of {spec.experiment.grounding_steps:,} random steps apart, so no goal can "
                "be grounded; raise policy.grounding_steps, or set policy.goal to words"
            )
        labels = torch.tensor([[word in caption for word in words] for caption in walk.captions])
        asked = [word in walk.goal_words for word in words]
        grounder = Grounder(len(words), spec.lowers_grounder)
        grounder.name_words(words, asked, context_words(labels, asked))
        frames = torch.stack(walk.frames)
        walk.frames.clear()
        cut = walk.episodes.index(walk.episodes[int(len(frames) * (1 - _UNSEEN_SHARE))]) or len(frames)
        may_flip = not any(_SIDED & caption for caption in walk.captions)
        fit_grounder(
            grounder, frames[:cut], labels[:cut], may_flip, lambda each: with_progress(each, "grounding", announce)
        )
    scores = dict(zip(words, f1_scores(grounder, frames[cut:], labels[cut:]), strict=True))
    record = {
        "env_steps": spec.experiment.grounding_steps,
        "frames": len(frames),
        "f1": {word: scores[word] for word in itertools.compress(words, asked)},
        "not_grounded": sorted(walk.goal_words - set(words)),
    }
    _report(record, announce)
    return grounder.arrays(), record


def vocabulary(captions: list[set[str]], goal_words: set[str]) -> list[str]:
    """The words that tell captions apart. If there are too many, the goals' come first, and then the commonest."""
    counts = Counter(word for caption in captions for word in caption)
    telling = [word for word, count in counts.items() if _RAREST < count / len(captions) < _COMMONEST]
    return sorted(sorted(telling, key=lambda word: (word not in goal_words, -counts[word], word))[:_MOST_WORDS])


def context_words(labels: Tensor, asked: list[bool]) -> list[int]:
    """Of the words that no goal has, those that are nearest to being in half the captions."""
    order = (labels.float().mean(dim=0) - 0.5).abs().argsort(stable=True).tolist()
    return [word for word in order if not asked[word]][:CONTEXT_WORDS]


def f1_scores(grounder: Grounder, frames: Tensor, labels: Tensor) -> list[float | None]:
    guesses = torch.cat([grounder.presence(part) > 0 for part in frames.split(64)]) if len(frames) else labels
    return f1_of(guesses, labels)


def f1_of(guesses: Tensor, labels: Tensor) -> list[float | None]:
    """For each word, from bool [frames, words]. None for a word that none of these captions has."""
    scores = 2 * (guesses & labels).sum(dim=0) / (guesses.sum(dim=0) + labels.sum(dim=0))
    return [round(float(score), 3) if is_there else None for score, is_there in zip(scores, labels.any(0), strict=True)]


def _walked(spec: AgentSpec, seed: int, announce: Announce) -> _Walk:
    task, walk, seen = spec.task, _Walk(), set()
    generator = np.random.default_rng(seed)
    act = holding(task, _LONGEST_HOLD)
    episode = age = 0

    def keep(observation: Any, info: dict[str, Any]) -> None:
        frame = task.frozen_input(task.policy_inputs(observation))
        walk.goal_words |= plain_words(observation["goal"])
        if (key := frame_key(frame)) not in seen:
            seen.add(key)
            walk.frames.append(resized(torch.tensor(frame)[None])[0])
            walk.captions.append(plain_words(caption_in(info)))
            walk.episodes.append(episode)

    with OwnGenerators(lambda: build_env(spec.experiment.env, spec.env_spec), seed) as env:
        for _ in with_progress(range(spec.experiment.grounding_steps), "walking for captions", announce):
            if not age:
                keep(*env.reset(seed=derive_seed(seed, Stream.GROUNDING, episode)))
            observation, _, terminated, truncated, info = env.step(task.env_action(act(None, age, generator)))
            keep(observation, info)
            age += 1
            if terminated or truncated or age == _EPISODE_LIMITS[episode % len(_EPISODE_LIMITS)]:
                episode, age = episode + 1, 0
    return walk


def _report(record: dict[str, Any], announce: Announce) -> None:
    warn = logging.getLogger("helm_rllib").warning
    if not record["f1"]:
        warn(
            "no word of the goals tells captions apart, so the policy reads goals as words; use the same words in both"
        )
        return
    rest = ", ".join(record["not_grounded"][:20]) or "none"
    announce(f"{len(record['f1'])} of the goals' words are grounded; these are read as words: {rest}")
    if scores := [score for score in record["f1"].values() if score is not None]:
        announce(f"on unseen episodes, the grounded words have a mean F1 of {np.mean(scores):.2f}")
        if np.mean(scores) < POOR_F1:
            warn("the goals' words are poorly grounded (F1 %.2f); raise policy.grounding_steps", np.mean(scores))
