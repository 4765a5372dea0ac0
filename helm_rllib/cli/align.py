import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from helm_rllib.cli.options import JsonOption, path_option, stdout_to_stderr
from helm_rllib.config.values import device_name
from helm_rllib.errors import UserError


def align(
    text_encoder: Annotated[str, typer.Option(help="A CLIP, or any sentence encoder.")] = "clip-vit-b-16",
    language_model: Annotated[str, typer.Option(help="Whose token embeddings the maps aim at.")] = "transfo-xl-wt103",
    image_encoder: Annotated[str | None, typer.Option(help="By default the text encoder's image tower.")] = None,
    captions: Annotated[Path | None, path_option("A JSON file in COCO's layout, for MRR and NDCG.")] = None,
    image_folder: Annotated[Path | None, path_option("The captions' images. By default beside the file.")] = None,
    images: Annotated[list[Path] | None, path_option("Print its nearest words. Repeatable.", "--image")] = None,
    max_words: Annotated[int | None, typer.Option(min=10, help="Use only those with the lowest token ids.")] = None,
    pieces: Annotated[bool, typer.Option("--pieces", help="Match CLIP's word pieces, as the paper does.")] = False,
    max_images: Annotated[int, typer.Option(min=2, help="How many captioned images to draw.")] = 1000,
    min_caption_words: Annotated[int, typer.Option(min=1, help="Shared words that a caption must have.")] = 5,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Picks the folds and the images.")] = 0,
    device: Annotated[str, typer.Option(help="For the encoders: auto, cpu or cuda.")] = "auto",
    as_json: JsonOption = False,
) -> None:
    """Fit and score linear maps from a text encoder's space to a language model's."""
    from helm_rllib.analysis.captions import read_captions
    from helm_rllib.analysis.pictures import read_image

    if image_folder and not captions:
        raise UserError("--image-folder is for the images that --captions names; add that, or use --image")
    if image_encoder and not (captions or images):
        raise UserError("--image-encoder has no image to encode; add --image or --captions")
    device = device_name(device)
    captioned = read_captions(captions, image_folder or captions.parent) if captions else None
    for image in images or []:
        read_image(image)
    with stdout_to_stderr():
        from helm_rllib.analysis import align

        settings = align.AlignSettings(
            text_encoder, language_model, image_encoder, max_words, pieces, max_images, min_caption_words, seed, device
        )
        result = align.align(settings, captioned, images or [], lambda text: print(text, file=sys.stderr))
    print(json.dumps(result) if as_json else align.align_text(result))
