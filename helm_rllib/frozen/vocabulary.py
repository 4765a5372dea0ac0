"""The whole words in a model's vocabulary, whatever its tokenizer."""

import pickle
from collections.abc import Mapping
from typing import Any

import torch

from helm_rllib.frozen.sources import Source

_WORD_STARTS = ("Ġ", "▁")  # of byte-level BPE, and of SentencePiece
_WORD_END = "</w>"  # CLIP's


class _Inert(dict[Any, Any]):
    """Stands for each class and function that a pickle names, and takes whatever it is given."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, _: object) -> None:
        pass


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Inert


def read_vocabulary(source: Source) -> dict[str, int]:
    """Token -> id. `vocab.bin` and `vocab.pkl` are Transformer-XL's, and are read without running their pickles."""
    path = next(filter(None, map(source.file, source.vocabulary_names)), None)
    if path is None:
        raise ValueError(f"it has none of {', '.join(source.vocabulary_names)}, which name its tokens")
    if path.name == "tokenizer.json":
        from tokenizers import Tokenizer

        return dict(Tokenizer.from_file(str(path)).get_vocab(with_added_tokens=False))
    if path.name == "vocab.json":
        vocabulary = source.config(path.name)
        if set(vocabulary.values()) != set(range(len(vocabulary))):
            raise ValueError("its vocab.json does not map tokens to the ids 0, 1, 2, ...")
        return vocabulary
    if path.name == "vocab.txt":
        tokens = path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    elif path.name == "vocab.pkl":
        with path.open("rb") as file:
            tokens = _PlainData(file).load()["idx2sym"]
    else:
        tokens = torch.load(path, map_location="cpu", weights_only=True)["idx2sym"]
    if not isinstance(tokens, list):
        raise ValueError(f"its {path.name} holds no list of tokens")
    return {token: number for number, token in enumerate(tokens)}


def whole_words(vocabulary: Mapping[str, int]) -> dict[str, int]:
    """Word -> id, by rising id, for the tokens that are a word of ASCII letters. Markers are removed, case is not."""
    words = dict(vocabulary)
    if _is_common(sum(token.endswith(_WORD_END) for token in vocabulary), vocabulary):
        words = {token.removesuffix(_WORD_END): number for token, number in words.items() if token.endswith(_WORD_END)}
    for marker in _WORD_STARTS:
        if _is_common(sum(token.startswith(marker) for token in vocabulary), vocabulary):
            words = {token[1:]: number for token, number in words.items() if token.startswith(marker)}
    return {word: words[word] for word in sorted(words, key=words.__getitem__) if word.isascii() and word.isalpha()}


def token_texts(vocabulary: Mapping[str, int]) -> dict[int, str]:
    """Id -> what the token stands for. Byte-level BPE writes each byte as a letter of its own."""
    from tokenizers.decoders import ByteLevel

    if not _is_common(sum(token.startswith("Ġ") for token in vocabulary), vocabulary):
        return {number: token.replace("▁", " ") for token, number in vocabulary.items()}
    decoder = ByteLevel()
    texts = {number: decoder.decode([token]) for token, number in vocabulary.items()}
    return {number: text if text.isprintable() else repr(text)[1:-1] for number, text in texts.items()}


def unmarked_pieces(vocabulary: Mapping[str, int]) -> dict[str, int]:
    """CLIP's tokens that do not end a word. P1's code compares decoded tokens, and so can match only these."""
    if not _is_common(sum(token.endswith(_WORD_END) for token in vocabulary), vocabulary):
        raise ValueError("only CLIP's vocabulary marks the ends of words")
    return {token: number for token, number in vocabulary.items() if token.isascii() and token.isalpha()}


def _is_common(count: int, vocabulary: Mapping[str, int]) -> bool:
    return 20 * count > len(vocabulary)
