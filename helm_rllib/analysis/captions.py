"""Images with captions in COCO's layout, and the shared words that each caption holds (P1, appendix C)."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import snowballstemmer

from helm_rllib.errors import UserError

_FUNCTION_WORDS = """
    a an the this that these those some any each all both other another such no not only own same so than too very
    i me my we us our you your he him his she her it its they them their who whom whose which what there here
    am is are was were be been being has have had having do does did doing can could will would should may might
    and or but nor if as because while when where how why then just also s t
    of in on at to for from with by about into onto through during before after above below over under up down
    out off between against
"""
STOP_WORDS = frozenset(_FUNCTION_WORDS.split())
_LAYOUT = 'it needs "images", each with id and file_name, and "annotations", each with image_id and caption'


@dataclass(frozen=True)
class Captioned:
    image: Path
    caption: str


def read_captions(file: Path, folder: Path) -> list[Captioned]:
    try:
        data = json.loads(file.read_bytes())
        names = {image["id"]: image["file_name"] for image in data["images"]}
        if len(names) < len(data["images"]):
            raise ValueError("two images have one id")
        if unknown := [each["image_id"] for each in data["annotations"] if each["image_id"] not in names]:
            raise ValueError(f"a caption is for the image_id {unknown[0]!r}, which no image has")
        return [Captioned(folder / names[each["image_id"]], each["caption"].strip()) for each in data["annotations"]]
    except OSError as error:
        raise UserError(f"cannot read --captions {file}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{file} is not in COCO's layout ({cause}); {_LAYOUT}") from None


def choose_pairs(
    captioned: Sequence[Captioned], words: Sequence[str], min_words: int, count: int, seed: int
) -> list[tuple[Path, list[int]]]:
    """Up to `count` images in a seeded order, each with the indices of the `words` in one of its captions.

    Words match by stem, stop words never do, and a caption must have `min_words` distinct stems that match.
    """
    stem = snowballstemmer.stemmer("english").stemWord
    by_stem = defaultdict(list)
    for index, word in enumerate(map(str.lower, words)):
        if word not in STOP_WORDS:
            by_stem[stem(word)].append(index)
    chosen: dict[Path, list[int]] = {}
    for each in (captioned[index] for index in np.random.default_rng(seed).permutation(len(captioned))):
        said = set(re.findall(r"[^\W\d_]+", each.caption.lower())) - STOP_WORDS
        stems = set(map(stem, said)) & by_stem.keys()
        if len(stems) >= min_words and each.image not in chosen:
            chosen[each.image] = sorted(index for root in stems for index in by_stem[root])
        if len(chosen) == count:
            break
    if len(chosen) < 2:
        raise UserError(
            f"{len(chosen)} images have a caption with {min_words} of the shared words, and their statistics need 2; "
            "add images, or lower --min-caption-words"
        )
    if absent := next((image for image in chosen if not image.is_file()), None):
        raise UserError(f"the captions name {absent}, which does not exist; give the images' folder as --image-folder")
    return list(chosen.items())
