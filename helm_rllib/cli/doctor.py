import importlib
import shutil
from collections.abc import Callable

import psutil
import typer

from helm_rllib.config.loading import load_experiment
from helm_rllib.storage.run_folder import package_versions


def doctor() -> None:
    """Check the installation. It starts no Ray and downloads nothing."""
    checks: dict[str, tuple[Callable[[], str], str]] = {
        "packages": (_packages, "reinstall with `make setup` or pip"),
        "machine": (_machine, "free some memory or disk space"),
        "device": (_device, "reinstall torch"),
        "int8": (_int8, "set precision.language_model=float32"),
        "MiniGrid": (_minigrid, "reinstall minigrid"),
        "MiniWorld": (_miniworld, "only MiniWorld tasks need this"),
        "video": (_video, "install imageio-ffmpeg, or save a .gif"),
        "models": (_models, "reinstall huggingface_hub"),
    }
    healthy = True
    for name, (check, fix) in checks.items():
        try:
            print(f"ok    {name:<10}{check()}")
        except Exception as error:  # a broken installation can raise anything
            print(f"FAIL  {name:<10}{error}; {fix}")
            healthy = False
    raise typer.Exit(0 if healthy else 1)


def _packages() -> str:
    for module in ("ray.rllib", "torch", "transformers", "torchvision", "tensorboard"):
        importlib.import_module(module)
    return ", ".join(f"{name} {version}" for name, version in package_versions().items())


def _machine() -> str:
    from helm_rllib.launch.ray_internals import node_cpus

    memory, disk = psutil.virtual_memory().available / 1e9, shutil.disk_usage(".").free / 1e9
    cpus = node_cpus()
    summary = f"{cpus} CPU{'s' * (cpus != 1)}, {memory:.1f} GB of free memory, {disk:.1f} GB of free disk"
    if memory < 3 or disk < 1:
        raise RuntimeError(f"{summary}, and quickstart needs about 3 and 1")
    return summary


def _device() -> str:
    import torch

    return f"cuda: {torch.cuda.get_device_name()}" if torch.cuda.is_available() else "cpu (torch finds no CUDA device)"


def _int8() -> str:
    import torch

    from helm_rllib.frozen.devices import int8_product
    from helm_rllib.frozen.layers import Int8Linear

    if (product := int8_product(torch.device("cpu"))) == "plain":
        return "no kernel for this processor: int8 gives the same results, but is no faster than float32"
    weight, x = torch.ones(32, 256), (torch.arange(256) > 0).float()[None]  # the largest sums that int8 can meet
    fast, plain = (Int8Linear(weight, torch.zeros(32), each)(x) for each in (product, "plain"))
    if not torch.allclose(fast, plain):
        raise RuntimeError(f"the kernel ({product}) gives wrong sums on this processor")
    return f"the kernel ({product}) agrees with plain arithmetic"


def _minigrid() -> str:
    from helm_rllib.envs.inspection import inspect_task

    task = inspect_task(load_experiment("quickstart").env)
    return f"renders {task.height}x{task.width} frames"


def _miniworld() -> str:
    from helm_rllib.envs.making import make_env

    with make_env("four-rooms") as env:
        frame = env.reset(seed=0)[0]["image"]
    if frame.std() < 1:
        raise RuntimeError("its frames are blank, so the OpenGL driver is at fault")
    return f"renders {frame.shape[0]}x{frame.shape[1]} frames"


def _video() -> str:
    import imageio_ffmpeg

    return f"ffmpeg {imageio_ffmpeg.get_ffmpeg_version()}"


def _models() -> str:
    from helm_rllib.frozen.sources import is_downloaded

    memory = load_experiment("quickstart").memory.model_dump()
    names = memory["image_encoder"], memory["language_model"]
    return ", ".join(f"{name} {'is cached' if is_downloaded(name) else 'downloads on first use'}" for name in names)
