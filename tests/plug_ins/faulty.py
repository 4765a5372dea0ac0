"""Plug-ins with one mistake each."""

from collections import Counter

import numpy as np
import torch
from pydantic import BaseModel
from torch import nn

from examples.curiosity import Curiosity
from examples.min_gru import MinGRU
from examples.patches import Patches
from helm_rllib.extend import Bonus, Core, Trained
from tests.plug_ins.sound import Normed


def bonus(name, function):
    return type(name, (Bonus,), {"scorer": lambda self, envs: function, "__module__": __name__})


def changed(name, base, **members):
    return type(name, (base,), {"__module__": __name__, **members})


def late_nan(step):
    return np.where(step.age > 9, np.nan, 1.0)


def raising(step):
    return step.observation["depth"]


OneNumber = bonus("OneNumber", lambda step: np.ones(1))
NoNumber = bonus("NoNumber", lambda step: None)
NotANumber = bonus("NotANumber", lambda step: step.age * np.nan)
LateNaN = bonus("LateNaN", late_nan)
Raising = bonus("Raising", raising)
NoScorer = bonus("NoScorer", None)
Empty = changed("Empty", Bonus)
PlainSettings = changed("PlainSettings", Curiosity, Settings=type("Settings", (BaseModel,), {}))
NoMask = changed("NoMask", Curiosity, score=lambda self, steps, *_: self.model(steps))
Column = changed("Column", Curiosity, score=lambda self, steps, *_: (self.model(steps)[:, None], steps.after >= 0))
Unsaved = changed("Unsaved", Curiosity, trained=lambda self: {"stray": Trained(nn.Linear(1, 1))})
NoSuper = changed("NoSuper", Curiosity, __init__=lambda self, *_: nn.Module.__init__(self))

NoStep = changed("NoStep", Core)
OutputAlone = changed("OutputAlone", MinGRU, step=lambda self, x, state: MinGRU.step(self, x, state)[0])
ShortState = changed("ShortState", MinGRU, step=lambda self, x, state: (state, state[:, 1:]))
Mixing = changed("Mixing", MinGRU, step=lambda self, x, state: MinGRU.step(self, x - x.mean(0), state))
Rooted = changed("Rooted", MinGRU, step=lambda self, x, state: MinGRU.step(self, (0 * x).sqrt(), state))
NoRestart = changed("NoRestart", MinGRU, unroll=lambda self, x, stored, _, n: Core.unroll(self, x, stored, None, n))
NoSizes = changed("NoSizes", MinGRU, __init__=lambda self, *arguments: Core.__init__(self, *arguments))

Narrow = changed("Narrow", Patches, forward=lambda self, x: Patches.forward(self, x)[:, :5])
Detached = changed("Detached", Patches, forward=lambda self, x: Patches.forward(self, x).detach())
Doubled = changed("Doubled", Patches, forward=lambda self, x: Patches.forward(self, x).double())
NotRowwise = changed("NotRowwise", Normed, is_rowwise=True)


class Growing(Bonus):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.seen = nn.Buffer(torch.zeros(0))

    def score(self, steps, records, total):
        self.seen = torch.cat([self.seen, steps.after.float()])
        return steps.after.float(), steps.after >= 0


class Forgetful(Bonus):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.counts = Counter()

    def score(self, steps, records, total):
        keys = [frame.numpy().tobytes() for frame in steps.frames[steps.after]]
        self.counts.update(keys if total else [])
        return torch.tensor([(1 + self.counts[key]) ** -0.5 for key in keys]), steps.after >= 0
