"""The CLIPs that the methods have as defaults, with OpenAI's weights."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from helm_rllib.errors import UserError
from helm_rllib.frozen.images import preprocess
from helm_rllib.frozen.loading import load_image_encoder, load_text_encoder
from helm_rllib.frozen.sources import locate
from tests.frozen.test_image_encoders import CPU, FRAMES, relative_error

pytestmark = pytest.mark.hub
LARGE = [pytest.param(name, marks=pytest.mark.long) for name in ("clip-vit-b-32", "clip-vit-b-16", "clip-vit-l-14")]


def served(name):
    try:
        return locate(name)
    except UserError as error:
        if getattr(getattr(error.__cause__, "response", None), "status_code", None) in (403, 404):
            pytest.skip(f"this mirror of the hub has no {name}")
        raise


@pytest.fixture(scope="module", params=["clip-rn50", *LARGE])
def source(request):
    return served(request.param)


@pytest.fixture(scope="module")
def towers(source):
    return load_image_encoder(source, None, "float32", CPU), load_text_encoder(source, CPU)


@torch.no_grad()
def test_both_towers_match_open_clip(source, towers):
    import open_clip

    (images, texts), words = towers, ["a red key", "you see a locked yellow door and a ball", ""]
    model, _ = open_clip.create_model_from_pretrained(source.architecture, str(source.weights[0]))
    frames = torch.from_numpy(FRAMES)
    assert relative_error(images(frames), model.eval().encode_image(preprocess(frames, images.preprocessing))) < 1e-4
    assert relative_error(texts(words), model.encode_text(open_clip.tokenize(words))) < 1e-5


def test_frames_are_scaled_without_rounding_as_in_p1(towers):
    from torchvision import transforms

    settings, ramp = towers[0].preprocessing, np.broadcast_to(np.arange(80, dtype=np.uint8)[:, None], (1, 60, 80, 3))
    frames = torch.tensor(ramp) + 100
    steps = [
        transforms.Resize(224, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.Normalize(settings.mean, settings.std),
    ]
    assert_close(preprocess(frames, settings), transforms.Compose(steps)(frames.permute(0, 3, 1, 2) / 255))


def test_a_frame_of_one_colour_is_nearest_to_that_colours_name(towers):
    colours = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}
    frames = torch.tensor(list(colours.values()), dtype=torch.uint8)[:, None, None].expand(-1, 8, 8, -1)
    images, texts = towers[0](frames), towers[1]([f"the colour {name}" for name in colours])
    assert torch.cosine_similarity(images[:, None], texts[None], dim=2).argmax(dim=1).tolist() == [0, 1, 2, 3]


def test_int8_is_refused_for_the_resnet():
    source = served("clip-rn50")
    with pytest.raises(UserError, match="int8 changes the embeddings of clip-rn50"):
        load_image_encoder(source, None, "int8", CPU)
