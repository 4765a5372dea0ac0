"""What a benchmark ran on."""

import contextlib
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

_SIDES = {"cpu": 1536, "cuda": 8192}


def timed(work: Callable[[], object], device: torch.device) -> float:
    """Seconds, until the device has finished."""
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def matrix_rate(device: torch.device, dtype: torch.dtype = torch.float32, repeats: int = 5) -> float:
    """GFLOPS of the best of some large products."""
    square = torch.randn(side := _SIDES[device.type], side, device=device, dtype=dtype)
    return 2 * side**3 / min(timed(lambda: square @ square, device) for _ in range(repeats)) / 1e9


def hardware(device: torch.device) -> dict[str, Any]:
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    return {
        "processor": name,
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        **({"gpu": torch.cuda.get_device_name(device)} if device.type == "cuda" else {}),
        "float32_gflops": round(matrix_rate(device)),
        "torch": torch.__version__,
    }
