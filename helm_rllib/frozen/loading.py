"""From a model's files to a ready model. Whatever goes wrong is an error; nothing is left at random."""

import contextlib
from collections.abc import Iterator

import torch

from helm_rllib.errors import UserError
from helm_rllib.frozen import clip_vit, transformer_xl
from helm_rllib.frozen.gpt2 import GPT2
from helm_rllib.frozen.images import ImageEncoder
from helm_rllib.frozen.language import LanguageModel
from helm_rllib.frozen.sources import Source, cannot_load
from helm_rllib.frozen.texts import TextEncoder
from helm_rllib.frozen.tokens import TokenTable
from helm_rllib.frozen.vocabulary import read_vocabulary
from helm_rllib.frozen.weights import Weights, fingerprint, open_weights, seeded_initialisation

_MOST_INT8_ERROR = 0.2  # on sample frames, where ResNet-18 shows 0.05 and CLIP RN50, which it ruins, 0.26

# Each library takes seconds to import, so its loader is imported only for a model in its layout.


@contextlib.contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError, torch.OutOfMemoryError):
        raise
    except KeyError as error:
        raise cannot_load(source.name, f"its files lack {error}") from error
    except Exception as error:  # a broken file can surface as any error of the library that reads it
        raise cannot_load(source.name, str(error).strip().partition("\n")[0][:300].rstrip(".")) from error


def _first(layers: int | None, available: int, source: Source) -> int:
    if layers is not None and layers > available:
        raise UserError(f"memory.layers is {layers}, but {source.name} has only {available}; lower it")
    return layers or available


def load_language_model(
    source: Source, precision: str, device: torch.device, layers: int | None = None
) -> LanguageModel:
    """With `layers`, only its first so many. A final normalisation still follows them."""
    with _blaming(source), torch.no_grad():
        model: LanguageModel
        if (kind := _language_model_type(source)) in ("gpt2", "transfo-xl"):
            weights = _raw_weights(source, kind)
            checksum = weights.fingerprint()
            config = source.config() if kind == "gpt2" else {**transformer_xl.WT103, **source.config()}
            config = {**config, "n_layer": _first(layers, config["n_layer"], source)}
            model = (GPT2 if kind == "gpt2" else transformer_xl.TransformerXL)(config, weights, precision, device)
        else:
            from helm_rllib.frozen import causal, from_transformers

            network = from_transformers.load_model(source)
            checksum = fingerprint(network.parameters())
            causal.keep_layers(network, _first(layers, network.config.num_hidden_layers, source))
            model = causal.CausalModel(network, precision, device)
        model.fingerprint = checksum
        return model


def load_token_table(source: Source) -> TokenTable:
    """A language model's token embeddings, which the model itself does not keep."""
    with _blaming(source), torch.no_grad():
        if (kind := _language_model_type(source)) not in ("gpt2", "transfo-xl"):
            from helm_rllib.frozen import causal, from_transformers

            return causal.token_table(from_transformers.load_model(source))
        weights = _raw_weights(source, kind)
        if kind == "gpt2":
            return TokenTable([(weights["wte.weight"].clone(), None)])
        return transformer_xl.token_table({**transformer_xl.WT103, **source.config()}, weights)


def load_image_encoder(source: Source, image_size: int | None, precision: str, device: torch.device) -> ImageEncoder:
    with _blaming(source), torch.no_grad():
        if clip_vit.suits(source, device):
            from helm_rllib.frozen.clip_vit import image_encoder
        elif source.layout == "open_clip":
            from helm_rllib.frozen.from_open_clip import image_encoder
        elif source.layout == "timm":
            from helm_rllib.frozen.from_timm import image_encoder
        elif source.model_type == "transfo-xl":
            raise ValueError("it is a language model, not an image encoder")
        else:
            from helm_rllib.frozen.from_transformers import image_encoder
        encoder = image_encoder(source, image_size, precision, device)
    if encoder.int8_error > _MOST_INT8_ERROR and not source.random:  # rounded random weights are as good a control
        raise UserError(
            f"int8 changes the embeddings of {source.name} by {encoder.int8_error:.0%} of their size; "
            "set precision.encoder to float32, or on a GPU to float16"
        )
    return encoder


def load_text_encoder(source: Source, device: torch.device) -> TextEncoder:
    with _blaming(source), torch.no_grad():
        if source.layout == "open_clip":
            from helm_rllib.frozen.from_open_clip import text_encoder
        elif source.layout == "timm" or source.model_type == "transfo-xl":
            raise ValueError("it is not a text encoder")
        else:
            from helm_rllib.frozen.from_transformers import text_encoder
        return text_encoder(source, device)


def load_vocabulary(source: Source) -> dict[str, int] | None:
    """Token -> id; None for a built-in language model with random weights, which has no files."""
    with _blaming(source):
        if source.layout == "open_clip":
            from helm_rllib.frozen.from_open_clip import tokenizer_of

            return dict(tokenizer_of(source).encoder)
        return read_vocabulary(source) if source.folder else None


def _language_model_type(source: Source) -> str:
    if (kind := source.model_type) not in ("gpt2", "transfo-xl"):
        from helm_rllib.frozen.from_transformers import is_causal

        if not is_causal(source):
            raise ValueError(f"its type is {kind}, which is neither a causal language model nor a Transformer-XL")
    return kind


def _raw_weights(source: Source, kind: str) -> Weights:
    if not source.random:
        return open_weights(source.weights).without_prefix("transformer.")
    if kind == "gpt2":
        from helm_rllib.frozen.from_transformers import load_model

        return Weights.held(load_model(source).state_dict()).without_prefix("transformer.")
    with seeded_initialisation():
        return transformer_xl.random_weights({**transformer_xl.WT103, **source.config()})
