"""CLIP's two towers. Each is built alone, so that the other takes no time or memory."""

from typing import Any

import open_clip
import torch
from torch import Tensor, nn

from helm_rllib.frozen.images import CLIP_MEAN, CLIP_STD, ImageEncoder, Preprocessing, settle_batch_norms
from helm_rllib.frozen.sources import Source
from helm_rllib.frozen.texts import TextEncoder
from helm_rllib.frozen.weights import fingerprint, read_weights, seeded_initialisation

_NOT_TEXT = ("visual.", "logit_scale", "logit_bias")


def _config(source: Source) -> dict[str, Any]:
    """A built-in name gives the architecture itself, since without `-quickgelu` the activation would be wrong."""
    if source.architecture:
        return {"model_cfg": open_clip.get_model_config(source.architecture)}
    return source.config("open_clip_config.json")


class _FirstQueryPool(nn.Module):
    """CLIP's attention pooling, of which only the first output is used, and so only that is computed.

    One query lets the key and value projections move out of the sum over cells: 50 times fewer products.
    """

    def __init__(self, pool: Any) -> None:
        super().__init__()
        self.positions, self.query, self.out = pool.positional_embedding, pool.q_proj, pool.c_proj
        self.keys, self.values, self.value_bias = pool.k_proj.weight, pool.v_proj.weight, pool.v_proj.bias
        self.key_bias = pool.k_proj.bias  # it shifts all scores alike; kept for the weights' checksum
        self.heads = pool.num_heads

    def forward(self, x: Tensor) -> Tensor:
        cells = x.flatten(2).mT
        cells = torch.cat([cells.mean(dim=1, keepdim=True), cells], dim=1) + self.positions
        query = self.query(cells[:, 0]).to(cells.dtype).unflatten(1, (self.heads, -1))
        keys, values = (weight.unflatten(0, (self.heads, -1)) for weight in (self.keys, self.values))
        scores = torch.einsum("bhw,hwc->bhc", query * query.shape[-1] ** -0.5, keys) @ cells.mT
        attended = torch.einsum("bhc,hwc->bhw", scores.softmax(dim=-1) @ cells, values)
        pooled: Tensor = self.out(attended.flatten(1) + self.value_bias)
        return pooled


def image_encoder(source: Source, image_size: int | None, precision: str, device: torch.device) -> ImageEncoder:
    config = _config(source)
    settings = config["model_cfg"]
    vision = dict(settings["vision_cfg"], timm_model_pretrained=False)
    if image_size not in (None, vision["image_size"]) and not source.random:
        raise ValueError(f"its position embeddings fit only {vision['image_size']} pixels; remove image_size")
    vision["image_size"] = image_size or vision["image_size"]
    with seeded_initialisation():
        tower = open_clip.model._build_vision_tower(settings["embed_dim"], vision, settings.get("quick_gelu", False))
    colours = config.get("preprocess_cfg", {})
    mean, std = colours.get("mean", CLIP_MEAN), colours.get("std", CLIP_STD)
    preprocessing = Preprocessing(vision["image_size"], mean, std, crop=colours.get("resize_mode") != "squash")
    if source.random:
        settle_batch_norms(tower, nn.Module.__call__, preprocessing)
    else:
        weights = read_weights(source.weights)
        tower.load_state_dict({k.removeprefix("visual."): v for k, v in weights.items() if k.startswith("visual.")})
    if type(pool := getattr(tower, "attnpool", None)) is open_clip.modified_resnet.AttentionPool2d:
        tower.attnpool = _FirstQueryPool(pool)
    return ImageEncoder(tower, nn.Module.__call__, preprocessing, precision, device)


def tokenizer_of(source: Source) -> Any:
    text = _config(source)["model_cfg"]["text_cfg"]
    if foreign := text.get("hf_model_name") or text.get("hf_tokenizer_name"):
        raise ValueError(f"its text tower builds on {foreign}, and only CLIP's own is supported")
    return open_clip.SimpleTokenizer(context_length=text.get("context_length", 77), **text.get("tokenizer_kwargs", {}))


def text_encoder(source: Source, device: torch.device) -> TextEncoder:
    settings, tokenizer = _config(source)["model_cfg"], tokenizer_of(source)
    text = settings["text_cfg"]
    with seeded_initialisation():
        tower = open_clip.model._build_text_tower(settings["embed_dim"], text, settings.get("quick_gelu", False))
    if not source.random:
        weights = read_weights(source.weights)
        tower.load_state_dict({k.removeprefix("text."): v for k, v in weights.items() if not k.startswith(_NOT_TEXT)})
    # Under a causal mask nothing after the end token matters. For single words that saves 19 in 20 of the work.
    can_trim = text.get("pool_type", "argmax") == "argmax" and not (text.get("no_causal_mask") or text.get("embed_cls"))

    def encode(network: Any, texts: list[str], device: torch.device) -> Tensor:
        tokens = tokenizer(texts)
        embeddings: Tensor = network(
            (tokens[:, : int(tokens.argmax(dim=1).max()) + 1] if can_trim else tokens).to(device)
        )
        return embeddings

    return TextEncoder(tower, encode, "CLIP's projection", fingerprint(tower.parameters()), device)
