"""`playroom-lift`, with CLIP's judgement of each frame of the walk in place of the oracle's caption.

    python -m benchmarks.evidence.clip_captions

It keeps the run in results/, with each kind of object's F1 against the oracle as captions.json.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

import helm_rllib
from benchmarks.evidence.kept import RESULTS, WORK, evaluated_and_kept
from helm_rllib.agent import grounding
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.goals import plain_words
from helm_rllib.envs.scenes.objects import KINDS
from helm_rllib.envs.sentences import with_article
from helm_rllib.frozen.loading import load_image_encoder, load_text_encoder
from helm_rllib.frozen.sources import locate

NAME = "clip-captions/lift-0"
_MODEL = "clip-vit-b-32"
_PROMPT = "a picture of a room with {}"
_DEVIATIONS = 1.5


def experiment() -> Experiment:
    return helm_rllib.load_experiment("playroom-lift", {"seed": 0, "resources.pool.replicas": 0})


def named(cosines: Tensor) -> Tensor:
    """[frames, kinds] -> bool. Some frames are near all prompts, and some prompts near all frames: neither counts."""
    leads = cosines - cosines.mean(dim=1, keepdim=True)
    return leads > leads.mean(dim=0) + _DEVIATIONS * leads.std(dim=0)


def _cosines(frames: list[Tensor]) -> Tensor:
    source, cpu = locate(_MODEL), torch.device("cpu")
    images = load_image_encoder(source, None, "int8", cpu)(torch.stack(frames))
    texts = load_text_encoder(source, cpu)([_PROMPT.format(with_article(kind)) for kind in KINDS])
    return nn.functional.normalize(images, dim=1) @ nn.functional.normalize(texts, dim=1).T


def main(work: Path = WORK, results: Path = RESULTS) -> None:
    walked, scores = grounding._walked, dict[str, float | None]()

    def judged_by_clip(*arguments: Any) -> Any:
        walk = walked(*arguments)
        guesses = named(_cosines(walk.frames))
        truth = torch.tensor([[plain_words(kind) <= caption for kind in KINDS] for caption in walk.captions])
        scores.update(zip(KINDS, grounding.f1_of(guesses, truth), strict=True))
        captions = (" ".join(kind for kind, is_in in zip(KINDS, row, strict=True) if is_in) for row in guesses.tolist())
        return replace(walk, captions=list(map(plain_words, captions)))

    with mock.patch.object(grounding, "_walked", judged_by_clip):
        helm_rllib.train(experiment(), work / NAME)
    assert scores, "the walk was not made in this process, so it had the oracle's captions"
    kept = evaluated_and_kept(work / NAME, results / NAME)
    (kept.path / "captions.json").write_text(json.dumps(scores, indent=2) + "\n")


if __name__ == "__main__":
    main()
