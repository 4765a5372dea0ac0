"""`e3b`, the elliptical episodic bonus (Henaff et al., 2022)."""

import numpy as np
import torch
from torch import Tensor

from helm_rllib.config.exploration import E3BSettings
from helm_rllib.exploration.base import Bonus, Scorer, Step, Trained, frame_encoder
from helm_rllib.exploration.inverse_dynamics import InverseDynamics
from helm_rllib.exploration.normalisers import Normaliser, Uncentred
from helm_rllib.specs import TaskSpec


def elliptical_step(inverse: Tensor, phi: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse covariances [B, D, D] once they hold phi [B, D], by Sherman and Morrison, and phi's bonus [B]."""
    u = torch.einsum("bij,bj->bi", inverse, phi)
    bonus = (phi * u).sum(dim=1)
    return inverse - u[:, :, None] * (u / (1 + bonus[:, None]))[:, None], bonus


class E3B(Bonus):
    Settings = E3BSettings

    def __init__(self, settings: E3BSettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.controllable = InverseDynamics(frame_encoder(settings, task), task.actions, settings.embedding_size)

    def scorer(self, envs: int) -> Scorer:
        # In float32 the subtractions of a long episode can leave the matrix indefinite.
        empty = torch.eye(self.settings.embedding_size, dtype=torch.float64) / self.settings.ridge
        inverse = empty.repeat(envs, 1, 1)

        def score(step: Step) -> np.ndarray:
            nonlocal inverse
            inverse[torch.from_numpy(step.age == 0)] = empty
            inverse, bonus = elliptical_step(inverse, self.controllable.embed(step.frames).cpu().double())
            return bonus.numpy()

        return score

    def trained(self) -> dict[str, Trained]:
        return {"controllable": Trained(self.controllable, {"lr": self.settings.learning_rate})}

    def normaliser(self) -> Normaliser:
        return Uncentred()
