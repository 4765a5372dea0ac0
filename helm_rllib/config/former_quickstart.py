"""`quickstart` was once what `memory-s11` is. Overrides that only that one takes still work."""

from collections.abc import Mapping
from typing import Any

from helm_rllib.config.exploration import ImageNGUSettings, NoveltySettings

FORMER = "memory-s11"
_CLIP_SIZES = (None, 224)
_OF_NGU = ImageNGUSettings.model_fields.keys() - NoveltySettings.model_fields.keys()


def former_keys(overrides: Mapping[str, Any]) -> list[str]:
    """Of dotted overrides, those that are for `lse_ngu`, or for an encoder whose input size can change."""

    def is_former(section: str, key: str = "", *_: str) -> bool:
        if key == "image_size" and section in ("memory", "exploration"):
            return f"{section}.image_encoder" not in overrides and overrides.get(f"{section}.{key}") not in _CLIP_SIZES
        return section == "exploration" and key in _OF_NGU and "exploration.method" not in overrides

    return [key for key in overrides if is_former(*key.split("."))]
