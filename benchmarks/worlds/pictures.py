"""The pictures of the two worlds in the manual.

python -m benchmarks.worlds.pictures frames OUT.png
python -m benchmarks.worlds.pictures coverage OUT.png RUN...      runs in one of the cities, each named TITLE-SEED
"""

import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from benchmarks.worlds.scripted import play, scripted

# Each world with a seed, and how many steps before the scripted policy's last, or into the day, its frame is.
_SHOWN = {"PlayroomLift": (4, 4), "PlayroomPut": (2, 3), "PlayroomFind": (3, 3), "City": (3, 3000)}
_COVERAGE_SEED = 0


def frames() -> Figure:
    figure = Figure(figsize=(12, 3.3), layout="constrained")
    for axes, (name, (seed, when)) in zip(figure.subplots(1, len(_SHOWN)), _SHOWN.items(), strict=True):
        env: Any = gym.make(f"helm_rllib/{name}-v0", render_mode="rgb_array")
        if name == "City":
            env.reset(seed=seed)
            env.unwrapped.steps = when
            frame, caption = (step := env.step(0))[0]["image"], step[4]["caption"]
        else:
            frame, caption = [(env.render(), info["caption"]) for info in play(env, seed, scripted)][-1 - when]
        axes.imshow(frame, interpolation="nearest")
        axes.set(title=f"{name}\n“{env.unwrapped.goal}”", xlabel=textwrap.fill(caption, 38), xticks=[], yticks=[])
    return figure


def coverage(*runs: str) -> Figure:
    from helm_rllib import load_agent, load_experiment, make_env

    generator = np.random.default_rng(0)
    policies: dict[str, Callable[[Any], Any]] = {"random": lambda _: generator.integers(8)}
    policies |= {Path(run).name.rpartition("-")[0] or run: load_agent(run).act for run in runs}
    figure = Figure(figsize=(2.6 * len(policies), 2.9), layout="constrained")
    env = make_env(load_experiment(f"{runs[0]}/config.yaml"))
    world: Any = env.unwrapped
    for axes, (name, act) in zip(figure.subplots(1, len(policies)), policies.items(), strict=True):
        (observation, info), is_over = env.reset(seed=_COVERAGE_SEED), False
        path, square = [info["position"]], (0, world.ground.bounds.x1, world.ground.bounds.z1, 0)
        axes.imshow(world.top_view(320), extent=square)
        while not is_over:
            observation, _, _, is_over, info = env.step(act(observation))
            path.append(info["position"])
        axes.imshow(world.visited[..., None] * np.array([1, 0.85, 0, 0.55]), extent=square, interpolation="nearest")
        axes.plot(*np.transpose(path), color="white", linewidth=0.6)
        axes.set(title=f"{name}: {info['coverage']} bins", xticks=[], yticks=[])
    return figure


if __name__ == "__main__":
    kind, file, *folders = sys.argv[1:]
    (frames() if kind == "frames" else coverage(*folders)).savefig(file, dpi=90)
