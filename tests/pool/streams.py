import contextlib
import uuid

import numpy as np


def stream(seed, steps=50):
    """Frames [T, 3, ...] and step numbers [T, 3] of three envs: one long episode, and episodes of 7 and of 1."""
    generator = np.random.default_rng(seed)
    frames = generator.integers(0, 256, (10, 20, 20, 3), dtype=np.uint8)[generator.integers(10, size=(steps, 3))]
    return frames, np.arange(steps)[:, None] % [10**6, 8, 2]


def play(spec, backend, frames, steps, before=None):
    """The histories [T, 3, D]. `before` maps a time to something that happens just before it."""
    histories = []
    with contextlib.closing(spec.client(backend, uuid.uuid4().hex, 3)) as client:
        for t, (now, numbers) in enumerate(zip(frames, steps, strict=True)):
            (before or {}).get(t, lambda: None)()
            histories.append(client.step(list(now), numbers, range(3)).inputs["history"])
    return np.array(histories)
