"""MiniWorld's textures, read from its package, and house fronts made of them."""

import functools

import numpy as np
from PIL import Image, ImageDraw

SIDE = 128
# Corners of a window within one storey's tile, as shares of its side, from the top left.
_WINDOWS = {"homes": (0.3, 0.22, 0.7, 0.72), "offices": (0.08, 0.15, 0.92, 0.7)}


@functools.cache
def texture(name: str) -> np.ndarray:
    """uint8 [SIDE, SIDE, 3], bottom row first.

    `wood_1` is MiniWorld's own; `wood_1:plain` is that in pale grey, to be tinted; `wood_1:homes` adds a window.
    """
    from miniworld.utils import get_file_path

    base, _, style = name.partition(":")
    with Image.open(get_file_path("textures", base, "png")) as file:
        image = file.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BOX)
    if style:
        grey = np.asarray(image.convert("L"), np.float32)
        image = Image.fromarray((grey * 225 / grey.mean()).clip(0, 255).astype(np.uint8)).convert("RGB")
    if style in _WINDOWS:
        (left, top, right, bottom), pen = (share * SIDE for share in _WINDOWS[style]), ImageDraw.Draw(image)
        pen.rectangle((left, top, right, bottom), fill=(45, 75, 115), outline=(255, 255, 255), width=4)
        pen.line((SIDE / 2, top, SIDE / 2, bottom), fill=(255, 255, 255), width=3)
    return np.ascontiguousarray(np.asarray(image)[::-1])
