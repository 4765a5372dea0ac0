"""From fresh episodes to the two rewards that every algorithm trains on. The bonus's networks learn on the way."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from helm_rllib.config.exploration import Bonus, Episodic, Lifelong
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.goals import word_codes
from helm_rllib.errors import RunError
from helm_rllib.exploration import inverse_dynamics
from helm_rllib.exploration.distillation import VisualDistillation, lifelong_factor
from helm_rllib.exploration.episodic import decayed_scale
from helm_rllib.exploration.state import BonusState
from helm_rllib.exploration.transitions import Transitions, padded
from helm_rllib.networks.distinct import distinct_frames
from helm_rllib.networks.moments import sums_of
from helm_rllib.rllib import collectives
from helm_rllib.rllib.connectors import BONUS, Episodes
from helm_rllib.seeding import Stream, derive_seed

STEPS_PER_UPDATE = 512  # of a bonus network; each fresh step is used once


@dataclass(frozen=True)
class Rewards:
    """Of all the episodes' steps, end to end."""

    task: np.ndarray  # zeros if the bonus is the only reward
    bonus: np.ndarray  # before its scale
    scale: float
    logged: dict[str, float]

    @property
    def total(self) -> np.ndarray:
        return self.task + self.scale * self.bonus


def transitions_of(episodes: Episodes, with_captions: bool, device: torch.device) -> Transitions:
    frames, places = distinct_frames(np.concatenate([episode.get_observations()["image"] for episode in episodes]))
    pieces = places.split([len(episode) + 1 for episode in episodes])
    texts = [info["caption"] if with_captions else "" for episode in episodes for info in episode.get_infos()[1:]]
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    tensors = (
        frames,
        torch.cat([piece[:-1] for piece in pieces]),
        torch.cat([piece[1:] for piece in pieces]),
        torch.from_numpy(np.concatenate([episode.get_actions() for episode in episodes])).long(),
        torch.from_numpy(padded([word_codes(text) for text in numbers])),
        torch.tensor([numbers[text] for text in texts]),
    )
    return Transitions(*(tensor.to(device) for tensor in tensors))


class RewardSource:
    def __init__(self, experiment: Experiment, state: BonusState) -> None:
        self._experiment, self._state, settings = experiment, state, experiment.exploration
        self.optimisers = {
            name: torch.optim.Adam(
                [parameter for parameter in network.parameters() if parameter.requires_grad],
                settings.learning_rate,
                **(inverse_dynamics.ADAM if name == "controllable" else {}),
            )
            for name, network in state.learning().items()
            if isinstance(settings, Episodic | Lifelong)
        }

    def __call__(self, episodes: Episodes, env_steps: int) -> Rewards:
        """All learners must call it together, each with its share."""
        settings, task = self._experiment.exploration, np.concatenate([episode.get_rewards() for episode in episodes])
        logged = {"reward_per_step": float(task.mean())}
        if (action := self._experiment.env.noisy_tv_action) is not None:
            logged["noisy_tv_share"] = float(np.mean(np.concatenate([e.get_actions() for e in episodes]) == action))
        if not isinstance(settings, Bonus):
            return Rewards(task, np.zeros_like(task), 0.0, logged)
        steps = self._transitions(episodes) if self.optimisers else None
        bonus = self._bonus(settings, episodes, steps).cpu().double().numpy()
        if not np.isfinite(bonus).all():
            raise RunError("the bonus is not finite; lower exploration.learning_rate")
        scale = decayed_scale(settings.bonus_scale, settings.decay_steps, env_steps)
        logged |= {
            "bonus_scale": scale,
            "bonus_per_step": scale * bonus.mean(),
            "bonus_size": scale * np.abs(bonus).mean(),
        }
        if steps is not None:
            logged |= self._learn(steps, env_steps)
        return Rewards(np.zeros_like(task) if settings.only_bonus else task, bonus, scale, logged)

    def _transitions(self, episodes: Episodes) -> Transitions:
        settings, state = self._experiment.exploration, self._state
        with_captions = isinstance(settings, Lifelong) and settings.reads == "caption"
        steps = transitions_of(episodes, with_captions, state.mean_distance.device)
        if isinstance(state.lifelong, VisualDistillation):
            visits = steps.after.bincount(minlength=len(steps.frames))
            parts = zip(steps.frames.split(64), visits.split(64), strict=True)
            state.lifelong.pixels.add(collectives.total(torch.stack([sums_of(*part) for part in parts]).sum(dim=0)))
        return state.shuffled.relabel(steps) if state.shuffled else steps

    @torch.no_grad()
    def _bonus(self, settings: Bonus, episodes: Episodes, steps: Transitions | None) -> Tensor:
        """Each step is scored before the networks learn from it."""
        state, device = self._state, self._state.mean_distance.device
        errors = None
        if state.lifelong and steps:
            parts = torch.arange(len(steps), device=device).split(STEPS_PER_UPDATE)
            errors = torch.cat([state.lifelong(steps.subset(part)) for part in parts])
        if isinstance(settings, Episodic):
            stored = np.concatenate([episode.get_extra_model_outputs(BONUS) for episode in episodes])
            bonus, distances, counts = torch.as_tensor(stored, device=device).T
            total, count = collectives.total([float(distances.sum()), float(counts.sum())]).tolist()
            state.add_distances(total, int(count))
            if errors is not None:
                state.errors.add(collectives.total(sums_of(errors)))
                bonus = bonus * lifelong_factor(state.errors.standardise(errors))
            is_scored = counts > 0
        else:
            assert errors is not None
            bonus, is_scored = errors, torch.ones_like(errors, dtype=torch.bool)
        if settings.normalise:
            state.bonuses.add(collectives.total(sums_of(bonus[is_scored])))
            bonus = torch.where(is_scored, state.bonuses.standardise(bonus), 0)
        return bonus

    def _learn(self, steps: Transitions, env_steps: int) -> dict[str, float]:
        generator = np.random.default_rng(derive_seed(self._experiment.seed, Stream.BONUS, env_steps))
        updates = max(1, round(float(collectives.total([len(steps)])) / STEPS_PER_UPDATE))
        order = np.resize(generator.permutation(len(steps)), max(updates, len(steps)))
        losses = {}
        for name, network in self._state.learning().items():
            optimiser, total = self.optimisers[name], 0.0
            for part in torch.as_tensor(order, device=steps.actions.device).tensor_split(updates):
                loss = network(steps.subset(part)).mean()
                loss.backward()
                collectives.average_gradients(network.parameters())
                optimiser.step()
                optimiser.zero_grad()  # RLlib steps every optimiser with the policy's, and must find nothing
                total += float(loss.detach())
            losses[f"{name}_loss"] = total / updates
        return losses
