"""The base class of memories that are trained with the policy."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from helm_rllib.config.memory import CoreSettings
from helm_rllib.config.validation import method_class
from helm_rllib.faults import blaming, fault, is_plug_in, require_array, require_pair, require_sizes

StepFunction = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class Core(nn.Module):
    """A recurrent memory, whose state begins each episode as zeros. Set `state_size` and `features` in `__init__`."""

    Settings: ClassVar[Any] = CoreSettings
    state_size: int
    features: int

    def __init__(self, settings: Any, inputs: int) -> None:
        super().__init__()
        self.settings = settings

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """[B, inputs], [B, state_size] -> the output [B, features] and the next state."""
        raise NotImplementedError

    def unroll(self, x: Tensor, stored: Tensor, restart: Tensor | None, gradient_steps: int) -> tuple[Tensor, Tensor]:
        """`step` along rows [B, T, inputs]. It gives [B, T, features] and the last state. Override it only for speed.

        A row starts from its first `stored` state [B, T, state_size], and again from the stored one wherever `restart`
        [B, T] is true. From each start, the gradient is cut every `gradient_steps` steps.
        """
        return scan(self._checked_step if is_plug_in(self) else self.step, x, stored, restart, gradient_steps)

    def _checked_step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        with blaming(self, "step"):
            result = self.step(x, state)
        return _checked(self, "step", result, x)


def scan(
    step: StepFunction, x: Tensor, stored: Tensor, restart: Tensor | None, gradient_steps: int
) -> tuple[Tensor, Tensor]:
    """`Core.unroll` for any step function."""
    state = stored[:, 0]
    since_start = torch.zeros(len(x), 1, dtype=torch.int64, device=x.device)
    outputs = []
    for t, x_t in enumerate(x.unbind(1)):
        if t >= gradient_steps:
            state = torch.where(since_start % gradient_steps == 0, state.detach(), state)
        if restart is not None:
            state = torch.where(restart[:, t, None], stored[:, t], state)
        if x.shape[1] > gradient_steps:
            since_start = 1 + (since_start if restart is None else since_start * ~restart[:, t, None])
        output, state = step(x_t, state)
        outputs.append(output)
    return torch.stack(outputs, dim=1), state


def build_core(settings: CoreSettings, inputs: int) -> Core:
    kind, own_settings = method_class("memory", settings)
    with blaming(kind, "__init__"):
        core: Core = kind(own_settings, inputs)
    require_sizes(core, "state_size", "features")
    return core


def run_core(
    core: Core, x: Tensor, stored: Tensor, restart: Tensor | None, gradient_steps: int
) -> tuple[Tensor, Tensor]:
    """`core.unroll`, with a plug-in's answer checked."""
    with blaming(core, "unroll"):
        result = core.unroll(x, stored, restart, gradient_steps)
    return _checked(core, "unroll", result, x) if is_plug_in(core) else result


def _checked(core: Core, method: str, result: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    require_pair(core, method, result, "the output and the next state")
    output, state = result
    require_array(core, f"{method}, as its output,", output, (*x.shape[:-1], core.features))
    require_array(core, f"{method}, as its state,", state, (len(x), core.state_size))
    if {output.dtype, state.dtype} != {torch.float32}:
        raise fault(core, f".{method} gave {output.dtype} and {state.dtype}, but must give torch.float32")
    return output, state
