"""`etd`, episodic novelty through temporal distance (Jiang et al., 2025)."""

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import ETDSettings
from helm_rllib.exploration.base import Bonus, Scorer, Step, Trained, frame_encoder
from helm_rllib.exploration.episodic_memory import EpisodeRings
from helm_rllib.exploration.normalisers import MovingAverages, Normaliser
from helm_rllib.exploration.transitions import Transitions
from helm_rllib.networks.distinct import FirstVisits
from helm_rllib.networks.encoder import Encoded, Encoder, initialised
from helm_rllib.specs import TaskSpec


def quasimetric(x: Tensor, y: Tensor) -> Tensor:
    """The distance from each x [..., M, D] to each y [..., N, D], as [..., M, N]. Its first half is asymmetric."""
    (p_x, q_x), (p_y, q_y) = x.chunk(2, dim=-1), y.chunk(2, dim=-1)
    one_way = (p_x[..., :, None, :] - p_y[..., None, :, :]).max(dim=-1).values.relu()
    return one_way + torch.cdist(q_x, q_y, compute_mode="donot_use_mm_for_euclid_dist")


def symmetric_info_nce(logits: Tensor) -> Tensor:
    """[N, N], with the true pairs on the diagonal -> each pair's loss [N], as the mean over both directions."""
    return -(logits.log_softmax(dim=1).diagonal() + logits.log_softmax(dim=0).diagonal()) / 2


def geometric_steps(uniform: Tensor, most: Tensor, discount: float) -> Tensor:
    """From draws in [0, 1), numbers k from 1 to `most` whose chance falls as discount^k. [N], [N] -> [N]."""
    tail = 1 - uniform.double() * (1 - discount ** most.double())
    return (1 + (tail.log() / np.log(discount)).long()).minimum(most)


class TemporalDistance(nn.Module):
    """It learns the distance by telling a frame's own future from the futures of the batch's other frames."""

    def __init__(self, encoder: Encoder, width: int, discount: float) -> None:
        super().__init__()
        self._discount = discount
        self.embed = Encoded(encoder, initialised(nn.Linear(encoder.features, width + 1), gain=1.0))

    def forward(self, steps: Transitions) -> Tensor:
        uniform = torch.rand(len(steps)).to(steps.before.device)
        futures = steps.ahead(geometric_steps(uniform, steps.steps_left, self._discount))
        x, y = self.embed.on_rows(steps.frames, torch.cat([steps.before, futures])).chunk(2)
        potential = y[:, -1]  # c(y), which takes up how common y is
        return symmetric_info_nce(potential - quasimetric(x[:, :-1], y[:, :-1]))


class ETD(Bonus):
    Settings = ETDSettings

    def __init__(self, settings: ETDSettings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        encoder = frame_encoder(settings, task)
        self.distance = TemporalDistance(encoder, settings.embedding_size, settings.pair_discount)

    def scorer(self, envs: int) -> Scorer:
        """A repeated frame has the distance 0, though the network may have changed since it was stored."""
        visits = FirstVisits(envs)
        earlier = EpisodeRings(envs, self.settings.embedding_size, self.settings.capacity)

        def score(step: Step) -> np.ndarray:
            bonus = np.zeros(envs)
            earlier.clear(step.age == 0)
            rows = np.flatnonzero(visits.of_frames(step.frames, step.age))
            if len(rows):
                new = self.distance.embed(step.frames[rows])[:, :-1].cpu()
                stored, is_stored = earlier.of(rows)
                distances = quasimetric(stored, new[:, None])[..., 0].masked_fill(~is_stored, torch.inf)
                bonus[rows] = distances.amin(dim=1).nan_to_num(nan=torch.nan, posinf=0.0).numpy()
                earlier.add(rows, new)
            return bonus

        return score

    def trained(self) -> dict[str, Trained]:
        return {"distance": Trained(self.distance, {"lr": self.settings.learning_rate})}

    def normaliser(self) -> Normaliser:
        return MovingAverages()
