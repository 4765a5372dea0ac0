"""Bonuses and their inputs, without any training around them."""

import numpy as np
import torch

from helm_rllib.config.exploration import METHODS
from helm_rllib.envs.task import Task
from helm_rllib.exploration.base import Step
from helm_rllib.exploration.pipeline import build_bonus
from helm_rllib.exploration.transitions import Piece, transitions_of


def bonus_of(method, side=20, actions=2, **settings):
    return build_bonus(METHODS[method](method=method, **settings), Task(side, side, actions, False).spec, 0, {}, {})


def single_steps(before, after, actions=None, captions=None):
    actions = np.zeros(len(after), int) if actions is None else np.asarray(actions)
    pieces = [
        Piece(np.stack(pair), actions[n : n + 1], 0, None, captions and captions[n : n + 1])
        for n, pair in enumerate(zip(before, after, strict=True))
    ]
    return transitions_of(pieces, torch.device("cpu"))


def shades(levels):
    """Frames of one grey level each."""
    return np.broadcast_to(np.array(levels, np.uint8)[..., None, None, None], (*np.shape(levels), 20, 20, 3)).copy()


def step_at(levels, ages):
    return Step({"image": torch.from_numpy(shades(levels))}, np.array(ages), range(len(ages)), [], [])
