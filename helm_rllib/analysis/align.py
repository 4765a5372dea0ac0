"""What `helm-rllib align` computes and prints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from helm_rllib.analysis.captions import Captioned, choose_pairs
from helm_rllib.analysis.map_accuracy import FOLDS, cross_validate
from helm_rllib.analysis.pictures import read_image
from helm_rllib.analysis.token_ranking import Ranker
from helm_rllib.errors import UserError
from helm_rllib.frozen.devices import choose_device
from helm_rllib.frozen.images import ImageEncoder
from helm_rllib.frozen.loading import load_image_encoder, load_text_encoder, load_token_table
from helm_rllib.frozen.sources import labelled, locate
from helm_rllib.memory.word_pairs import embed_pairs, shared_words
from helm_rllib.tables import cell, table

NEAREST_WORDS = 5


@dataclass(frozen=True)
class AlignSettings:
    text_encoder: str
    language_model: str
    image_encoder: str | None  # by default the text encoder's own image tower
    max_words: int | None
    pieces: bool
    max_images: int
    min_caption_words: int
    seed: int
    device: str


def align(
    settings: AlignSettings, captioned: Sequence[Captioned] | None, images: Sequence[Path], say: Callable[[str], object]
) -> dict[str, Any]:
    """Whatever can be refused is refused before the minutes that embedding takes."""
    device = choose_device(settings.device)
    text, language = locate(settings.text_encoder, use="text"), locate(settings.language_model, use="vocabulary")
    text_encoder, tokens = load_text_encoder(text, device), load_token_table(language)
    shared = shared_words(text, language, settings.pieces)
    words = dict(list(shared.items())[: settings.max_words])
    result: dict[str, Any] = {
        "models": {"text_encoder": text.name, "language_model": language.name},
        "pooling": text_encoder.pooling,
        "shared_words": len(shared),
        "words": len(words),
    }
    chosen, image_encoder = [], None
    if captioned is not None:
        chosen = choose_pairs(captioned, list(words), settings.min_caption_words, settings.max_images, settings.seed)
    if chosen or images:
        if not settings.image_encoder and not text.has_text_tower:
            raise UserError(f"{text.name} has no image tower; choose a CLIP, or name its partner as --image-encoder")
        result["models"]["image_encoder"] = name = settings.image_encoder or text.name
        image_encoder = load_image_encoder(locate(name), None, "float32", device)
        if image_encoder.width != text_encoder.width:
            raise UserError(
                f"{name} has {image_encoder.width} features and {text.name} {text_encoder.width}, so they share no "
                "space; choose the two towers of one model"
            )

    say(f"embedding {len(words):,} words")
    pairs = embed_pairs(words, text_encoder, tokens)
    say(f"fitting the maps on {FOLDS} folds")
    result["accuracy"] = cross_validate(pairs, settings.seed)
    if image_encoder is None:
        return result
    say(f"embedding {len(chosen) + len(images):,} images")
    sample = _embed(image_encoder, [path for path, _ in chosen]) if chosen else None
    ranker = Ranker(pairs, tokens, pairs.encoded if sample is None else sample, settings.seed)
    if sample is not None:
        result |= {"captioned_images": len(chosen), "ranking": ranker.table(sample, [found for _, found in chosen])}
    if images:
        nearest = ranker.nearest(_embed(image_encoder, images), NEAREST_WORDS)
        result["nearest"] = [
            {"image": str(path), **{k: v[n] for k, v in nearest.items()}} for n, path in enumerate(images)
        ]
    return result


def _embed(encoder: ImageEncoder, paths: Sequence[Path]) -> Tensor:
    return torch.cat([encoder(torch.from_numpy(read_image(path))[None]).cpu() for path in paths])


def align_text(result: dict[str, Any]) -> str:
    scores = [(name, f"{parts['train']:.4f}", f"{parts['test']:.4f}") for name, parts in result["accuracy"].items()]
    tested = result["words"] / FOLDS
    lines = [
        *table([(role.replace("_", " "), cell(labelled(name))) for role, name in result["models"].items()]),
        f"{result['shared_words']:,} shared words, {result['words']:,} of them used; pooling: {result['pooling']}",
        "",
        *table([("map", "train", "test"), *scores]),
        f"Top-1 accuracy over {FOLDS} folds. A test word competes with {tested:,.0f}, so chance is {1 / tested:.4f}.",
    ]
    if "ranking" in result:
        rows = [
            (name, *("{mean:.3f} +- {std:.3f}".format(**each) for each in metrics.values()))
            for name, metrics in result["ranking"].items()
        ]
        lines += ["", *table([("ranked by", "MRR", "NDCG", "relative NDCG"), *rows])]
        lines.append(f"Mean +- deviation over {result['captioned_images']:,} images, with one caption each.")
    if "nearest" in result:
        rows = [
            (cell(row["image"]), " ".join(row["encoder_space"]), " ".join(row["procrustes"]))
            for row in result["nearest"]
        ]
        lines += ["", *table([("image", "nearest in the encoder's space", "nearest after procrustes"), *rows])]
        if "ranking" not in result:
            lines.append("Standardised with the words' statistics; with --captions, those of images are used.")
    return "\n".join(lines)
