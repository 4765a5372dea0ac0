"""The words that a text encoder and a language model share, embedded by both (P1, algorithm 1)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from helm_rllib.errors import UserError
from helm_rllib.frozen.loading import load_vocabulary
from helm_rllib.frozen.sources import Source
from helm_rllib.frozen.tokens import TokenTable
from helm_rllib.frozen.vocabulary import unmarked_pieces, whole_words

P1_SHARED_TOKENS = 5285
_MIN_WORDS = 10


@dataclass(frozen=True)
class WordPairs:
    words: list[str]
    encoded: Tensor  # [N, E], by the text encoder
    tokens: Tensor  # [N, D], the language model's token embeddings


def shared_words(text_encoder: Source, language_model: Source, pieces: bool = False) -> dict[str, int]:
    """Word -> the language model's token id, by rising id.

    A built-in language model with random weights has no vocabulary. Any naming of random tokens is as good as
    another, so its first tokens take the text encoder's first words, as many as P1 had.
    """
    try:
        theirs = (unmarked_pieces if pieces else whole_words)(load_vocabulary(text_encoder) or {})
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"{text_encoder.name} has no such pieces, since {error}; use whole words") from None
    if (vocabulary := load_vocabulary(language_model)) is None:
        return {word: number for number, word in enumerate(list(theirs)[:P1_SHARED_TOKENS])}
    shared = {word: number for word, number in whole_words(vocabulary).items() if word in theirs}
    if len(shared) < _MIN_WORDS:
        raise UserError(
            f"{text_encoder.name} and {language_model.name} share {len(shared)} words, and a map needs at least "
            f"{_MIN_WORDS}; choose models of the same language"
        )
    return shared


def embed_pairs(words: dict[str, int], encoder: Callable[[list[str]], Tensor], tokens: TokenTable) -> WordPairs:
    if max(words.values()) >= len(tokens):
        raise UserError(f"the language model's vocabulary names more than its {len(tokens)} tokens; mend its files")
    return WordPairs(list(words), encoder(list(words)).cpu(), tokens.rows(torch.tensor(list(words.values()))).cpu())
