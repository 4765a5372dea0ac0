"""The choice of device, made in the process that computes."""

import torch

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
