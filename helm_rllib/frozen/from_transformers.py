"""Models in transformers' layout: image, text and dual encoders, and causal language models."""

import inspect
import zlib
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from helm_rllib.frozen.images import ImageEncoder, Preprocessing, settle_batch_norms
from helm_rllib.frozen.layers import freeze_linear_layers
from helm_rllib.frozen.sentence_steps import SentenceSteps
from helm_rllib.frozen.sources import Source
from helm_rllib.frozen.texts import TextEncoder
from helm_rllib.frozen.vocabulary import read_vocabulary
from helm_rllib.frozen.weights import fingerprint, seeded_initialisation


def is_causal(source: Source) -> bool:
    """BERT too has a causal head in transformers, but its weights were trained to look both ways."""
    names, config = transformers.models.auto.modeling_auto, source.config()
    kind = config.get("model_type")
    others = (names.MODEL_FOR_MASKED_LM_MAPPING_NAMES, names.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES)
    is_other = config.get("is_encoder_decoder") or "text_config" in config or any(kind in each for each in others)
    return kind in names.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and not is_other


def load_model(source: Source) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if not source.config():
        raise ValueError("it has no config.json")
    config = transformers.AutoConfig.from_pretrained(source.folder, trust_remote_code=False)
    if hasattr(config, "mask_ratio"):  # a masked autoencoder hides patches at random, even in evaluation
        config.mask_ratio = 0.0
    with seeded_initialisation():
        if source.random:
            return transformers.AutoModel.from_config(config, trust_remote_code=False, dtype=torch.float32).eval()
        model, report = transformers.AutoModel.from_pretrained(
            source.weights[0].parent,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
        )
    missing = sorted(report["missing_keys"])
    if missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # a classifier's checkpoint has none; transformers would leave it at random
    elif missing:
        raise ValueError(f"its weights lack {missing[0]} and {len(missing) - 1} more")
    return model


def _is_dual(model: Any) -> bool:
    return all(hasattr(model, name) for name in ("get_image_features", "get_text_features", "vision_model"))


def image_encoder(source: Source, image_size: int | None, precision: str, device: torch.device) -> ImageEncoder:
    model = load_model(source)
    if is_dual := _is_dual(model):
        model.text_model = None
    elif model.main_input_name != "pixel_values":
        raise ValueError(f"its type, {model.config.model_type}, is not an image encoder")
    config = source.config("preprocessor_config.json")
    if not config:
        raise ValueError("it has no preprocessor_config.json, which gives its input size and colour statistics")
    size = (config.get("do_center_crop", True) and config.get("crop_size")) or config["size"]
    if isinstance(size, dict):
        size = size.get("height") or size["shortest_edge"]
    mean, std = _colour_statistics(config)
    preprocessing = Preprocessing(image_size or size, mean, std, crop=is_dual and model.config.model_type == "clip")
    if source.random:
        settle_batch_norms(model, _pooled_pixels, preprocessing)
    return ImageEncoder(model, _pooled_pixels, preprocessing, precision, device)


def _colour_statistics(config: dict[str, Any]) -> tuple[list[float], list[float]]:
    """The processor's steps as one mean and deviation for pixels from 0 to 1. EfficientNet's, as in ALIGN, has more."""
    gain = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    mean, std = np.full(3, float(config.get("rescale_offset", False))), np.ones(3)
    if config.get("do_normalize", True):
        mean, std = mean + config["image_mean"], std * config["image_std"]
    if config.get("include_top"):
        std = std * config["image_std"]
    return (mean / gain).tolist(), (std / gain).tolist()


def _pooled_pixels(model: Any, pixels: Tensor) -> Tensor:
    run = model.get_image_features if _is_dual(model) else model.forward
    has_fixed_positions = "interpolate_pos_encoding" in inspect.signature(run).parameters
    output = run(pixel_values=pixels, **({"interpolate_pos_encoding": True} if has_fixed_positions else {}))
    if isinstance(output, Tensor):
        return output
    if (pooled := getattr(output, "pooler_output", None)) is not None:
        return torch.as_tensor(pooled)
    hidden: Tensor = output.last_hidden_state
    return hidden.mean(dim=(2, 3)) if hidden.ndim == 4 else hidden[:, 0]


def text_encoder(source: Source, device: torch.device) -> TextEncoder:
    model = load_model(source)
    if is_dual := _is_dual(model):
        model.vision_model = None
    elif model.main_input_name != "input_ids" or is_causal(source) or model.config.is_encoder_decoder:
        raise ValueError(f"its type, {model.config.model_type}, is not a text encoder")
    read_vocabulary(source)  # without its files, transformers would build an empty tokenizer
    tokenizer = transformers.AutoTokenizer.from_pretrained(source.folder, trust_remote_code=False)
    steps = SentenceSteps(source)
    longest = min(tokenizer.model_max_length, model.config.get_text_config().max_position_embeddings)
    # SigLIP reads its last position, and was trained on texts padded to full length.
    padding = "max_length" if model.config.model_type.startswith("siglip") else True

    def encode(network: Any, texts: list[str], device: torch.device) -> Tensor:
        inputs = tokenizer(texts, padding=padding, truncation=True, max_length=longest, return_tensors="pt").to(device)
        if is_dual:
            output = network[0].get_text_features(**inputs)
            return torch.as_tensor(output if isinstance(output, Tensor) else output.pooler_output)
        return torch.as_tensor(network[1](network[0](**inputs).last_hidden_state, inputs["attention_mask"]))

    network = nn.ModuleList([model, steps])
    pooling = "its projection" if is_dual else steps.description
    # The same weights with other pooling are another model.
    identity = fingerprint(network.parameters()) + zlib.crc32(pooling.encode()) % 997
    if model.config.model_type == "bert":  # some other types read their layers' weights directly
        freeze_linear_layers(model, "float32", device)
    return TextEncoder(network, encode, pooling, identity, device)
