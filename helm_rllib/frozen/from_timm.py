"""Image encoders in timm's layout. The embedding is what the classifier would see."""

from typing import Any

import timm
import torch
from torch import nn

from helm_rllib.frozen.images import ImageEncoder, Preprocessing, settle_batch_norms
from helm_rllib.frozen.sources import Source
from helm_rllib.frozen.weights import read_weights, seeded_initialisation


def image_encoder(source: Source, image_size: int | None, precision: str, device: torch.device) -> ImageEncoder:
    config = source.config()
    inputs = config.get("pretrained_cfg", config)  # older files have no such section
    if not timm.is_model(config["architecture"]) or ":" in config["architecture"]:
        raise ValueError(f"timm {timm.__version__} has no architecture {config['architecture']!r}")
    arguments = {key: config[key] for key in ("num_classes", "global_pool") if key in config}
    with seeded_initialisation():
        model: Any = timm.create_model(
            config["architecture"], pretrained=False, **arguments | config.get("model_args", {})
        )
    if not source.random:
        model.load_state_dict(read_weights(source.weights))
    model.reset_classifier(0)
    own_size = inputs["input_size"][-1]
    if image_size not in (None, own_size) and inputs.get("fixed_input_size"):
        if not hasattr(model, "set_input_size"):
            raise ValueError(f"it fits only {own_size} pixels; remove image_size")
        model.set_input_size(img_size=(image_size, image_size))
    preprocessing = Preprocessing(image_size or own_size, inputs["mean"], inputs["std"], crop=False)
    if source.random:
        settle_batch_norms(model, nn.Module.__call__, preprocessing)
    return ImageEncoder(model, nn.Module.__call__, preprocessing, precision, device)
