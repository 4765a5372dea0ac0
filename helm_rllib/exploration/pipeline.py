"""Running a bonus. Runners, learners, the inspector and the check of a plug-in all go through here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from helm_rllib.config.exploration import BonusSettings
from helm_rllib.config.validation import method_class
from helm_rllib.exploration.base import Arrays, Bonus, Step, Total, Trained
from helm_rllib.exploration.normalisers import Normaliser
from helm_rllib.exploration.transitions import Piece, Transitions, transitions_of
from helm_rllib.faults import blaming, fault, require_array, require_pair
from helm_rllib.frozen.weights import seeded_initialisation
from helm_rllib.networks.grounder import MAPS
from helm_rllib.networks.moments import sums_of
from helm_rllib.networks.optimiser import Adam
from helm_rllib.networks.patch_cnn import whiten_patches
from helm_rllib.seeding import Stream, derive_seed
from helm_rllib.specs import TaskSpec

STEPS_PER_UPDATE = 512  # of a bonus's network; each fresh step is used once


def build_bonus(
    settings: BonusSettings, task: TaskSpec, seed: int, statistics: Arrays, from_source_run: Arrays
) -> Bonus:
    kind, own_settings = method_class("exploration", settings)
    # Its own seed, so that a bonus changes no draw of the policy's.
    with seeded_initialisation(derive_seed(seed, Stream.BONUS)), blaming(kind, "__init__"):
        bonus: Bonus = kind(own_settings, task)
        whiten_patches(bonus, "image", statistics)  # first, since what is adopted must stay as it was fitted
        if from_source_run:
            bonus.adopt(from_source_run)
    if not (hasattr(bonus, "settings") and hasattr(bonus, "task")):
        raise fault(bonus, ".__init__ must begin with super().__init__(settings, task)")
    return bonus.eval()


def due_rows(settings: BonusSettings, ages: np.ndarray) -> list[int]:
    """The places of the observations that can earn a bonus."""
    return list(np.flatnonzero(ages % getattr(settings, "stride", 1) == 0).tolist())


def step_of(
    bonus: Bonus,
    inputs: Mapping[str, Tensor],
    ages: np.ndarray,
    infos: Sequence[Mapping[str, Any]],
    frozen: Sequence[np.ndarray],
) -> Step:
    """`infos` are those of all rows, and `frozen` the embeddings of the due ones."""
    due = due_rows(bonus.settings, ages)
    reads = bonus.settings.reads
    observation = {name: inputs[name] for name in bonus.task.observations}
    read = [infos[row][reads] for row in due] if reads else []
    return Step(observation, ages, due, read, frozen, inputs.get(MAPS))


class Recorder:
    """A bonus's scorer, with its answers checked."""

    def __init__(self, bonus: Bonus, envs: int) -> None:
        self._bonus = bonus
        self._shape: tuple[int, ...] | None = None  # of its first answer
        with blaming(bonus, "scorer"):
            self._scorer = bonus.scorer(envs)
        if not (self._scorer is None or callable(self._scorer)):
            raise fault(bonus, f".scorer gave a {type(self._scorer).__name__}, but must give a function of a Step")

    def __bool__(self) -> bool:
        return self._scorer is not None

    @torch.no_grad()
    def __call__(self, step: Step) -> np.ndarray:
        """float64 [B, R]."""
        assert self._scorer is not None
        with blaming(self._bonus, "scorer's function"):
            answer = self._scorer(step)
            if answer is None:
                raise fault(self._bonus, f".scorer's function gave None, but must give an array [{len(step.age)}]")
            records = np.asarray(answer).astype(np.float64)  # a copy, since a scorer may reuse its array
        if self._shape is None:
            self._shape = (len(step.age), *records.shape[1:2])
        require_array(self._bonus, "scorer's function", records, self._shape, np.ndarray)
        return records.reshape(len(records), -1)


@dataclass(frozen=True)
class Learners:
    """What several learners do together. The defaults suit one."""

    total: Total = Tensor.double
    average_gradients: Callable[[Iterable[nn.Parameter]], None] = field(default=lambda _: None)
    largest: Total = Tensor.double


@dataclass(frozen=True)
class Scores:
    bonus: np.ndarray  # [N], normalised if the settings say so, and 0 where there is none
    is_scored: np.ndarray  # [N]
    steps: Transitions | None


@torch.no_grad()
def score_pieces(bonus: Bonus, normaliser: Normaliser, pieces: Sequence[Piece], total: Total | None) -> Scores:
    """The pieces' steps, end to end. With `total` None, no statistic changes."""
    device = normaliser.mean.device
    ages = np.concatenate([piece.age + 1 + np.arange(len(piece.actions)) for piece in pieces])
    recorded = [piece.records for piece in pieces if piece.records is not None]
    records = torch.as_tensor(np.concatenate(recorded), device=device) if recorded else None
    if bonus.task.actions.is_bounded:  # as the env got them
        pieces = [replace(piece, actions=piece.actions.clip(-1, 1)) for piece in pieces]
    bonus.eval()
    with blaming(bonus, "score"):
        steps = bonus.relabelled(transitions_of(pieces, device)) if bonus.needs_steps() else None
        result = bonus.score(steps, records, total)
    require_pair(bonus, "score", result, "the bonus [N], and which steps have one [N]")
    values, is_scored = result
    require_array(bonus, "score, as its bonus,", values, ages.shape)
    require_array(bonus, "score, as its mask,", is_scored, ages.shape)
    is_due = torch.zeros(len(ages), dtype=torch.bool, device=device)
    is_due[due_rows(bonus.settings, ages)] = True
    is_scored = is_due & is_scored.to(device, torch.bool)
    values = values.to(device)
    if bonus.settings.normalise and bonus.settings.weighting == "fixed":
        if total:
            normaliser.add(total(sums_of(values[is_scored])))
        values = normaliser.standardise(values)
    return Scores(torch.where(is_scored, values, 0).cpu().double().numpy(), is_scored.cpu().numpy(), steps)


class BonusTraining:
    """The optimisers of a bonus's networks."""

    def __init__(self, bonus: Bonus, learners: Learners) -> None:
        self._bonus = bonus
        self._learners = learners
        with blaming(bonus, "trained"):
            self.parts = bonus.trained()
            self.optimisers = {name: self._optimiser(name, part) for name, part in self.parts.items()}

    def _optimiser(self, name: str, part: Trained) -> torch.optim.Optimizer:
        if not (isinstance(name, str) and name.isidentifier() and isinstance(part, Trained)):
            raise fault(self._bonus, ".trained must give {name: Trained(network, adam)}, with plain words as names")
        parameters = [parameter for parameter in part.network.parameters() if parameter.requires_grad]
        if not set(parameters) <= set(self._bonus.parameters()):
            raise fault(self._bonus, f"'s network {name} would never be saved; make it an attribute in __init__")
        return Adam(parameters, **part.adam)

    def learn(self, steps: Transitions, seed: int) -> dict[str, float]:
        """One pass of each network over the steps. It gives their mean losses."""
        everyones = float(self._learners.total(torch.tensor(len(steps))))
        updates = max(1, round(everyones / STEPS_PER_UPDATE))
        order = np.resize(np.random.default_rng(seed).permutation(len(steps)), max(updates, len(steps)))
        parts = torch.as_tensor(order, device=steps.after.device).tensor_split(updates)
        self._bonus.train()
        with seeded_initialisation(seed):  # a network's draws must not move the policy's
            return {
                f"{name}_loss": sum(self._update(name, steps.subset(part)) for part in parts) / updates
                for name in self.parts
            }

    def _update(self, name: str, steps: Transitions) -> float:
        network = self.parts[name].network
        what = f"trained()[{name!r}].network"
        with blaming(self._bonus, what):
            losses = network(steps)
            require_array(self._bonus, what, losses, [len(steps)])
            loss = losses.mean()
            loss.backward()
        self._learners.average_gradients(network.parameters())
        self.optimisers[name].step()
        self._bonus.zero_grad()  # RLlib steps every optimiser with the policy's, and must find nothing
        return float(loss.detach())


def decayed_scale(settings: BonusSettings, env_steps: int) -> float:
    """`bonus_scale`, which falls in a straight line to 0 at `decay_steps`."""
    if settings.decay_steps is None:
        return settings.bonus_scale
    return settings.bonus_scale * max(0.0, 1 - env_steps / settings.decay_steps)
