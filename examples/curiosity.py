"""A bonus: the error of a network that predicts random features of the next frame (Burda et al., 2019)."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn

from helm_rllib.extend import Bonus, TaskSpec, Total, Trained, Transitions


class ForwardModel(nn.Module):
    def __init__(self, inputs: int, actions: int, width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Flatten(), nn.Linear(inputs, width), nn.LayerNorm(width)).requires_grad_(False)
        self.action = nn.Embedding(actions, width)
        self.predict = nn.Sequential(nn.Linear(2 * width, 256), nn.ReLU(), nn.Linear(256, width))

    def forward(self, steps: Transitions) -> Tensor:
        before = self.features(steps.frames[steps.before].float())
        after = self.features(steps.frames[steps.after].float())
        predicted: Tensor = self.predict(torch.cat([before, self.action(steps.actions)], dim=1))
        return (predicted - after).square().mean(dim=1)


class Curiosity(Bonus):
    class Settings(Bonus.Settings):
        normalise: bool = True
        width: int = Field(default=64, ge=2)
        learning_rate: float = Field(default=1e-3, gt=0)

    def __init__(self, settings: Settings, task: TaskSpec) -> None:
        super().__init__(settings, task)
        self.model = ForwardModel(math.prod(task.frame.shape), task.actions.n, settings.width)

    def score(self, steps: Transitions | None, records: Tensor | None, total: Total | None) -> tuple[Tensor, Tensor]:
        errors = self.model(steps)
        return errors, torch.ones_like(errors, dtype=torch.bool)

    def trained(self) -> dict[str, Trained]:
        return {"forward": Trained(self.model, {"lr": self.settings.learning_rate})}
