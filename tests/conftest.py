import contextlib
import json
import os
import shutil
from types import SimpleNamespace

import psutil
import pytest

from tests import helpers

# Ray starts only through our launcher, which keeps it on loopback: never by itself, and never a user's cluster.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(scope="session")
def local_ray():
    from helm_rllib.training.cluster import ray_session

    with ray_session():
        yield


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Tiny models with random weights, in folders of the published layouts."""
    import torch
    import transformers

    root = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=50,
        n_positions=24,
        n_embd=32,
        n_layer=2,
        n_head=4,
        bos_token_id=7,
        eos_token_id=7,
        initializer_range=0.2,
    )
    gpt2 = transformers.GPT2LMHeadModel(config)
    for name, parameter in gpt2.named_parameters():
        if "ln_" in name or "bias" in name:  # their initial ones and zeros would hide a mistake
            parameter.data += 0.1 * torch.randn_like(parameter)
    gpt2.save_pretrained(root / "gpt2")
    config = transformers.Dinov2Config(
        hidden_size=24, num_hidden_layers=1, num_attention_heads=2, image_size=28, patch_size=4, initializer_range=0.2
    )
    transformers.Dinov2Model(config).save_pretrained(root / "encoder")
    preprocessing = {"size": {"height": 28, "width": 28}, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    (root / "encoder" / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return SimpleNamespace(gpt2=str(root / "gpt2"), encoder=str(root / "encoder"), trxl=str(helpers.VECTORS / "trxl"))


@pytest.fixture(scope="session")
def trained(models, local_ray, tmp_path_factory):
    """A finished run with memory and bonus, in a path that a shell would trip over. Do not change it."""
    import helm_rllib

    out = tmp_path_factory.mktemp("runs") / ("a [red] run's $HOME; é" + "x" * 120)
    return helm_rllib.train(helpers.tiny(models, "helm_v2", "lse_ngu", env_steps=3000), out)


@pytest.fixture
def run_copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


@pytest.fixture
def cli(capfd):
    """Run the command line in this process."""
    from helm_rllib.cli.app import main

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture
def spawn(tmp_path):
    """Start processes that are ended with the test, children and all. Each has its output in `.log`."""
    started = []

    def run(command, **options):
        log = tmp_path / f"process{len(started)}.log"
        started.append(helpers.start(command, log, **options))
        started[-1].log = log
        return started[-1]

    yield run
    for process in started:
        if process.poll() is None:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()
        print(process.log.read_text()[-4000:])
