"""A step that is recorded once as a CUDA graph. Launching its hundreds of kernels would take longer than they do."""

from collections.abc import Callable

import torch
from torch import Tensor


class RecordedStep:
    """`step(x, steps)` must not read a value back to the host, and repeating it must change nothing."""

    def __init__(self, step: Callable[[Tensor, Tensor], Tensor], x: Tensor, steps: Tensor) -> None:
        with torch.inference_mode(False), torch.no_grad():  # later calls write to these, in whichever mode
            self._x, self._steps = x.clone(), steps.clone()
            side, main = torch.cuda.Stream(), torch.cuda.current_stream()
            side.wait_stream(main)
            with torch.cuda.stream(side):  # whatever is made on first use must exist before the recording
                step(self._x, self._steps)
            main.wait_stream(side)
            # cuBLAS keeps a workspace per stream. The graph must own the one that it records, and share it with none.
            torch._C._cuda_clearCublasWorkspaces()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=side, capture_error_mode="thread_local"):
                self._output = step(self._x, self._steps)
            torch._C._cuda_clearCublasWorkspaces()

    def __call__(self, x: Tensor, steps: Tensor) -> Tensor:
        self._x.copy_(x)
        self._steps.copy_(steps)
        self._graph.replay()
        return self._output.clone()
