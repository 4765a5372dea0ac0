"""Can a linear probe on a frozen encoder name the object in front of the agent? It is tested in rooms it never saw.

python -m benchmarks.worlds.probe [ENCODER [IMAGE_SIZE]]
"""

import math
import sys

import numpy as np
import torch

from helm_rllib.envs.playroom.tasks import Lift
from helm_rllib.envs.scenes.objects import KINDS
from helm_rllib.frozen.loading import load_image_encoder
from helm_rllib.frozen.sources import locate

TRAINING_ROOMS, TEST_ROOMS = range(300), range(300, 400)


def views(seeds: range) -> tuple[np.ndarray, np.ndarray]:
    """For each object, a frame from a random place where `grab` would take it; and its kind."""
    world, frames, kinds = Lift(), [], []
    for seed in seeds:
        world.reset(seed=seed)
        for thing in world.things:
            for angle, distance, off in world.np_random.uniform((0, 0.8, -0.2), (2 * math.pi, 1.2, 0.2), (20, 3)):
                world.x, world.z = thing.x - distance * math.cos(angle), thing.z + distance * math.sin(angle)
                if world.ground.is_free(world.x, world.z):
                    world.heading = angle + off
                    frame = world.step(world.ACTIONS.index("pause"))[0]["image"]
                    if world.within_reach()[:1] == [thing]:
                        frames.append(frame)
                        kinds.append(KINDS.index(thing.kind))
                        break
    return np.array(frames), np.array(kinds)


def accuracy(x: np.ndarray, kinds: np.ndarray, test_x: np.ndarray, test_kinds: np.ndarray) -> float:
    """Of ridge regression on standardised features, with the penalty of least leave-one-out error."""
    mean, std, targets = x.mean(axis=0), x.std(axis=0) + 1e-6, np.eye(len(KINDS))[kinds] - 1 / len(KINDS)
    u, s, vt = np.linalg.svd((x - mean) / std, full_matrices=False)

    def error(penalty: float) -> float:
        hat = (u * s**2 / (s**2 + penalty)) @ u.T
        return float((((targets - hat @ targets) / (1 - 1 / len(x) - hat.diagonal()[:, None])) ** 2).sum())

    weights = (vt.T * s / (s**2 + min(10.0 ** np.arange(6), key=error))) @ u.T @ targets
    return float((((test_x - mean) / std @ weights).argmax(axis=1) == test_kinds).mean())


def main(name: str = "facebook/dinov2-small", size: str = "224") -> None:
    (frames, kinds), (test_frames, test_kinds) = views(TRAINING_ROOMS), views(TEST_ROOMS)
    print(f"{len(kinds)} training and {len(test_kinds)} test frames; chance is {1 / len(KINDS):.1%}")
    encoder = load_image_encoder(locate(name), int(size), "float32", torch.device("cpu"))
    for label, features in (
        ("pixels", lambda x: x[:, ::3, ::3].reshape(len(x), -1) / 255),
        (f"{name} at {size} px", lambda x: encoder(torch.from_numpy(x)).double().numpy()),
    ):
        print(f"{label}: {accuracy(features(frames), kinds, features(test_frames), test_kinds):.1%}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
