"""All that a bonus learns or counts, as one module. It shares no parameter with the policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from helm_rllib.exploration.distillation import CaptionDistillation, Captioner, VisualDistillation
from helm_rllib.exploration.episodic import RunningMean
from helm_rllib.exploration.inverse_dynamics import InverseDynamics
from helm_rllib.exploration.shuffled_captions import ShuffledCaptions
from helm_rllib.frozen.weights import seeded_initialisation
from helm_rllib.networks.moments import RunningMoments

# Errors shrink by orders of magnitude, so statistics over all time would soon flatten the bonus.
ROLLING_STEPS = 10_000


@dataclass(frozen=True)
class BonusSpec:
    height: int = 0
    width: int = 0
    actions: int = 0
    encoder: str = "resnet"
    seed: int = 0
    controllable: bool = False
    lifelong: str | None = None  # what is predicted: "pixels", "words" or "captions"
    given: Mapping[str, np.ndarray] = field(default_factory=dict)  # fixed parts that come from an earlier run


class BonusState(nn.Module):
    def __init__(self, spec: BonusSpec) -> None:
        super().__init__()
        self.mean_distance = nn.Buffer(torch.zeros(()))
        self.distances_seen = nn.Buffer(torch.zeros((), dtype=torch.int64))
        self.bonuses, self.errors = (RunningMoments(horizon=ROLLING_STEPS) for _ in range(2))
        image = spec.encoder, spec.height, spec.width
        self.lifelong: nn.Module | None = None
        with seeded_initialisation(spec.seed):  # so that a bonus changes no draw of the policy's
            self.controllable = InverseDynamics(*image, spec.actions) if spec.controllable else None
            if spec.lifelong == "words":
                self.lifelong = CaptionDistillation()
            elif spec.lifelong:
                self.lifelong = (VisualDistillation if spec.lifelong == "pixels" else Captioner)(*image)
            table = spec.given.get("shuffled.captions")
            self.shuffled = None if table is None else ShuffledCaptions(*image, *table.shape)
        for name in {key.partition(".")[0] for key in spec.given}:
            part = self.get_submodule(name).requires_grad_(False)
            mine = {key.partition(".")[2]: array for key, array in spec.given.items() if key.startswith(f"{name}.")}
            part.load_state_dict({key: torch.tensor(array) for key, array in mine.items()})

    def learning(self) -> dict[str, nn.Module]:
        """The networks that train, by name."""
        parts = {"controllable": self.controllable, "lifelong": self.lifelong}
        return {name: part for name, part in parts.items() if part and any(p.requires_grad for p in part.parameters())}

    def distance_scale(self) -> RunningMean:
        return RunningMean(float(self.mean_distance), int(self.distances_seen))

    def add_distances(self, total: float, count: int) -> None:
        updated = self.distance_scale().plus(total, count)
        self.mean_distance.fill_(updated.mean)
        self.distances_seen.fill_(updated.count)
