"""The memories that need a frozen encoder's embeddings, and no language model. They run beside the envs."""

from collections.abc import Mapping

import numpy as np

from helm_rllib.config.memory import BagSettings, TapeSettings, TrailSettings
from helm_rllib.memory.bag import Bag
from helm_rllib.memory.tape import Tape, TapeShape
from helm_rllib.memory.trail import Trail, trail_width

Summary = Bag | Trail | Tape


def new_summary(settings: BagSettings, statistics: Mapping[str, np.ndarray], envs: int) -> Summary:
    if isinstance(settings, TapeSettings):
        return Tape(statistics, envs, settings.length)
    return Trail(statistics, envs) if isinstance(settings, TrailSettings) else Bag(statistics, envs)


def summary_shape(settings: BagSettings, embedding_width: int) -> tuple[int, TapeShape | None]:
    """The history's width, and its layout if it is a tape."""
    components = min(settings.components, embedding_width)
    if isinstance(settings, TapeSettings):
        tape = TapeShape(settings.length, components)
        return tape.width, tape
    return trail_width(components) if isinstance(settings, TrailSettings) else components, None
