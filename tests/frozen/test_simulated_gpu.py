"""torch's fake tensors have a device and a shape but no values, so CUDA's branches run without a GPU."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch._subclasses import FakeTensorMode

from helm_rllib.frozen import language
from helm_rllib.frozen.gpt2 import GPT2
from helm_rllib.frozen.images import Preprocessing, preprocess
from helm_rllib.frozen.stage import Stage
from helm_rllib.frozen.transformer_xl import TransformerXL
from helm_rllib.memory.history import History, advance

CUDA = torch.device("cuda", 0)
pytestmark = pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a CUDA build of torch")


@pytest.fixture
def fake(monkeypatch):
    """A graph cannot be recorded either if the step reads a value, which is an error here."""
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(language, "RecordedStep", lambda step, *_: step)
    monkeypatch.setattr(GPT2, "step", language.LanguageModel.step)  # its own reads the host's step numbers
    return FakeTensorMode()


def test_the_simulation_notices_a_tensor_on_the_wrong_device(fake):
    with fake, pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device=CUDA) + torch.ones(2)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16", "int8"])
@pytest.mark.parametrize(("kind", "architecture"), [("gpt2", GPT2), ("trxl", TransformerXL)])
def test_histories_stay_on_the_gpu(models, fake, kind, architecture, precision):
    folder = Path(getattr(models, kind))
    config, stored = json.loads((folder / "config.json").read_text()), load_file(folder / "model.safetensors")
    with fake:
        weights = {name.removeprefix("transformer."): fake.from_tensor(each) for name, each in stored.items()}
        model = architecture(config, weights, precision, CUDA)
        model.stage = Stage(10**6)
        fitted = {"projection": torch.ones(5, model.width), "history_whitening": torch.ones(model.width, 7)}
        fitted |= dict.fromkeys(["token_mean", "token_std", "history_centre"], model.token_mean)
        histories = [History(model, fitted, 3, length, None) for length in (4, 4, 6)]
        outputs = advance(histories, [torch.ones(3, 5)] * 3, [torch.arange(3)] * 3)
    assert [(each.device, each.dtype, each.shape) for each in outputs] == [(CUDA, torch.float32, (3, 7))] * 3
    assert model.passes == 2


def test_frames_are_resized_on_the_gpu(fake):
    with fake:
        frames = torch.zeros(2, 60, 80, 3, dtype=torch.uint8, device=CUDA)
        inputs = preprocess(frames, Preprocessing(32, [0.5] * 3, [0.2] * 3, crop=True))
    assert (inputs.device, inputs.shape) == (CUDA, (2, 3, 32, 32))
