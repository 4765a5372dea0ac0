"""Goals and captions as arrays of word codes, which need no vocabulary."""

import functools
import re
import zlib

import numpy as np

from helm_rllib.errors import UserError

MAX_WORDS = 96
_ARTICLES = {"a", "an", "the"}


def plain_words(text: str) -> set[str]:
    """Those by which a goal is matched with a caption."""
    return {word.lower() for word in re.findall(r"\w+", text)} - _ARTICLES


@functools.lru_cache(maxsize=4096)
def word_codes(text: str) -> tuple[int, ...]:
    """A positive hash for each word or sign."""
    return tuple(1 + zlib.crc32(word.encode()) % (2**31 - 1) for word in re.findall(r"\w+|[^\w\s]", text))


@functools.lru_cache(maxsize=4096)
def goal_codes(goal: str) -> np.ndarray:
    """int32 [MAX_WORDS]: the word codes, then zeros. The array is shared; do not change it."""
    words = word_codes(goal)
    if len(words) > MAX_WORDS:
        raise UserError(f"the goal {goal[:60]!r}... has {len(words)} words, and the limit is {MAX_WORDS}; shorten it")
    codes = np.zeros(MAX_WORDS, dtype=np.int32)
    codes[: len(words)] = words
    return codes
