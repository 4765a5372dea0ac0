"""From a model's files to a ready model. Whatever goes wrong is an error; nothing is left at random."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from helm_rllib.errors import UserError
from helm_rllib.frozen import transformer_xl
from helm_rllib.frozen.gpt2 import GPT2
from helm_rllib.frozen.images import ImageEncoder, Preprocessing
from helm_rllib.frozen.language import LanguageModel
from helm_rllib.frozen.sources import LANGUAGE_MODEL_TYPES, Source, cannot_load
from helm_rllib.frozen.weights import fingerprint, read_weights, seeded_initialisation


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


def load_language_model(source: Source, precision: str, device: torch.device) -> LanguageModel:
    with _blaming(source), torch.no_grad():
        config = source.config()
        kind = source.architecture or config.get("model_type")
        if kind not in LANGUAGE_MODEL_TYPES:
            raise ValueError(f"its type is {kind}, and a language model must be a GPT-2 or a Transformer-XL")
        if not source.random:
            weights = read_weights(source.weights)
        elif kind == "gpt2":
            weights = _transformers_model(source).state_dict()
        else:
            with seeded_initialisation():
                weights = transformer_xl.random_weights({**transformer_xl.WT103, **config})
        model = (GPT2 if kind == "gpt2" else transformer_xl.TransformerXL)(config, weights, precision, device)
        model.fingerprint = fingerprint(weights.values())
        return model


def load_image_encoder(source: Source, image_size: int | None, precision: str, device: torch.device) -> ImageEncoder:
    with _blaming(source), torch.no_grad():
        if source.architecture == "transfo-xl":
            raise ValueError("it is a language model, not an image encoder")
        if source.architecture or source.config("open_clip_config.json"):
            tower, preprocessing = _open_clip_tower(source, image_size)
            return ImageEncoder(tower, nn.Module.__call__, preprocessing, precision, device)
        model = _transformers_model(source)
        if model.main_input_name != "pixel_values":
            raise ValueError(f"its type, {model.config.model_type}, is not an image encoder")
        return ImageEncoder(model, _pooled_output, _transformers_preprocessing(source, image_size), precision, device)


def _open_clip_tower(source: Source, image_size: int | None) -> tuple[nn.Module, Preprocessing]:
    import open_clip

    if source.architecture:
        config = {"model_cfg": open_clip.get_model_config(source.architecture)}
    else:
        config = source.config("open_clip_config.json")
    settings = {key: value for key, value in config["model_cfg"].items() if key != "custom_text"}
    vision = dict(settings["vision_cfg"], timm_model_pretrained=False)
    if image_size not in (None, vision["image_size"]) and not source.random:
        raise ValueError(f"its position embeddings fit only {vision['image_size']} pixels; remove image_size")
    vision["image_size"] = image_size or vision["image_size"]
    with seeded_initialisation():
        tower = open_clip.model._build_vision_tower(settings["embed_dim"], vision, settings.get("quick_gelu", False))
    if not source.random:
        weights = read_weights(source.weights)
        tower.load_state_dict({k.removeprefix("visual."): v for k, v in weights.items() if k.startswith("visual.")})
    colours = config.get("preprocess_cfg", {})
    mean, std = colours.get("mean", open_clip.OPENAI_DATASET_MEAN), colours.get("std", open_clip.OPENAI_DATASET_STD)
    return tower, Preprocessing(vision["image_size"], mean, std, crop=True)


def _transformers_model(source: Source) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if not source.config():
        raise ValueError("it has no config.json")
    config = transformers.AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
    with seeded_initialisation():
        if source.random:
            return transformers.AutoModel.from_config(config, trust_remote_code=False, dtype=torch.float32)
        model, report = transformers.AutoModel.from_pretrained(
            source.weights.parent, config=config, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    missing = sorted(report["missing_keys"])
    if missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # a classifier's checkpoint has none; transformers would leave it at random
    elif missing:
        raise ValueError(f"its weights lack {missing[0]} and {len(missing) - 1} more")
    return model


def _transformers_preprocessing(source: Source, image_size: int | None) -> Preprocessing:
    config = source.config("preprocessor_config.json")
    if not config:
        raise ValueError("it has no preprocessor_config.json, which gives its input size and colour statistics")
    size = config.get("crop_size") or config["size"]
    if isinstance(size, dict):
        size = size.get("height") or size["shortest_edge"]
    mean, std = (config["image_mean"], config["image_std"]) if config.get("do_normalize", True) else ([0.0], [1.0])
    return Preprocessing(image_size or size, mean, std, crop=False)


def _pooled_output(model: Any, pixels: Tensor) -> Tensor:
    has_fixed_positions = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
    output = model(pixel_values=pixels, **({"interpolate_pos_encoding": True} if has_fixed_positions else {}))
    pooled: Tensor | None = getattr(output, "pooler_output", None)
    return output.last_hidden_state[:, 0] if pooled is None else pooled
