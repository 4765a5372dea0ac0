"""The choice of device, made in the process that computes, and what each device offers."""

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import platform
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from helm_rllib.errors import UserError


def choose_device(setting: str) -> torch.device:
    """`auto` is CUDA where this process sees it. A device that is named must be there."""
    if setting == "cpu" or (setting == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError(
            "the frozen models are set to run on a GPU, but torch finds no CUDA device; install a CUDA build of "
            "torch and its driver, or set resources.device=cpu"
        )
    return torch.device("cuda")


def usable_memory(device: torch.device, host_bytes: int, gpu_share: float = 1.0) -> int:
    """The bytes that frozen models may take by default. The rest is for activations and for other processes."""
    if device.type == "cuda":
        return int(0.8 * gpu_share * torch.cuda.get_device_properties(device).total_memory)
    return int(0.6 * host_bytes)


def release_freed_memory() -> None:
    """glibc keeps what was freed between live blocks, and after a model's loading that can be as much as the model."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def sent_to(tensor: Tensor, device: torch.device) -> Tensor:
    """Through pinned memory, so that the host goes on while a GPU receives it."""
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextlib.contextmanager
def full_float32(device: torch.device) -> Iterator[None]:
    """By default cuDNN keeps only 10 bits of a float32 convolution's inputs."""
    if device.type != "cuda":
        yield
        return
    settings: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, settings.fp32_precision = settings.fp32_precision, "ieee"
    try:
        yield
    finally:
        settings.fp32_precision = before


@functools.cache
def has_native_bfloat16(device: torch.device) -> bool:
    """Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def has_onednn(device: torch.device) -> bool:
    """Whether torch has oneDNN's products on prepacked weights here."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and is_x86 and "onednn" in torch.backends.quantized.supported_engines


def has_int8_kernel(device: torch.device) -> bool:
    return has_onednn(device) and bool(cpu_kernels(device))


def native_precision(device: torch.device, is_language_model: bool) -> str:
    """What `auto` stands for. int8 ruins some image encoders, and a language model can overflow float16."""
    if is_language_model and has_int8_kernel(device):
        return "int8"
    if device.type == "cuda" and not is_language_model:
        return "float16"  # as fast as bfloat16, with an eighth of its error
    return "bfloat16" if has_native_bfloat16(device) else "float32"


def int8_product(device: torch.device) -> str:
    """The fastest here of `ours`, `onednn` and `plain`. All multiply the same integers."""
    if not has_int8_kernel(device):
        return "plain"
    return "ours" if cpu_kernels(device).multiplying.suits_this_processor() else "onednn"


@functools.cache
def cpu_kernels(device: torch.device) -> Any:
    """The module `kernels`, or None for plain torch, which computes the same. A GPU's checks need no numba."""
    if device.type != "cpu" or not importlib.util.find_spec("numba"):
        return None
    return importlib.import_module("helm_rllib.frozen.kernels")
