"""Users' image files, and the files that figures go to."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from helm_rllib.errors import UserError

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def read_image(path: Path) -> np.ndarray:
    """uint8 [H, W, 3], upright, with anything transparent over black."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):  # Pillow would clip these to white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            elif image.mode in ("I", "F"):
                raise ValueError("its pixels have 32 bits, and no fixed range")
            layered = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
            return np.array(layered.convert("RGB"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"cannot read the image {path}: {cause}; give a PNG or JPEG file") from None


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in _FIGURE_SUFFIXES or path.is_dir():
        raise UserError(f"--out {path} must be a file that ends in {', '.join(_FIGURE_SUFFIXES)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot write --out {path}: {error.strerror}; choose another folder") from None
