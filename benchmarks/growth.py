"""Time and memory at ten times the envs, memory length, episode length and run length.

    python -m benchmarks.growth

No frame repeats, so every cache fills up. The frozen models are small, so that what grows around them shows.
"""

import contextlib

from benchmarks.peak_memory import gigabytes_of
from benchmarks.speed.races import speed
from benchmarks.speed.turns import Contender, Turn

ENCODER = {"image_encoder": "timm/resnet18.a1_in1k", "image_size": 32}
BASE = {
    "env.id": "benchmarks.speed.noise:Noise-v0",
    "env.kwargs": {"episode_steps": 200},
    "env_steps": 10**9,
    **{f"{section}.{key}": value for section in ("memory", "exploration") for key, value in ENCODER.items()},
    "memory.layers": 1,
    "memory.length": 16,
    "memory.calibration_steps": 256,
    "algorithm.rollout_length": 128,
    "algorithm.minibatches": 8,
    "algorithm.epochs": 1,
    "resources.env_runners": 0,
    "resources.envs_per_runner": 8,
    "resources.pool.replicas": 1,
    "resources.pool.cache_mb": 8,
}
# Each with its iterations. The last must reach the end of its episodes.
TENFOLD: dict[str, tuple[dict[str, object], int]] = {
    "envs": ({"resources.envs_per_runner": 80, "algorithm.minibatches": 80}, 2),
    "memory length": ({"memory.length": 160}, 4),
    "episode length": ({"env.kwargs": {"episode_steps": 2000}}, 15),
}
RUN_ITERATIONS = 80


def main() -> None:
    with contextlib.closing(Contender("benchmarks.speed.ours", "memory-s11", BASE)) as base:
        own: list[Turn] = []
        sizes: list[float] = []

        def advance() -> None:
            own.append(base.take())
            sizes.append(gigabytes_of(base.pid))

        advance()
        for name, (settings, iterations) in TENFOLD.items():
            with contextlib.closing(Contender("benchmarks.speed.ours", "memory-s11", BASE | settings)) as larger:
                turns = []
                larger.take()
                for _ in range(iterations):
                    turns.append(larger.take())
                    advance()
                ratio, size = speed(own[-iterations:]) / speed(turns), gigabytes_of(larger.pid)
            print(f"10x {name}: {ratio:.2f}x the time per step; {size:.2f} GB against {sizes[-1]:.2f}", flush=True)
        while len(own) < RUN_ITERATIONS:
            advance()
    tenth = RUN_ITERATIONS // 10
    for end in range(tenth, RUN_ITERATIONS + 1, tenth):
        done, last = sum(turn.steps for turn in own[:end]), slice(end - tenth, end)
        print(f"{done:,} steps: {1000 / speed(own[last]):.2f} ms a step, {max(sizes[last]):.2f} GB")


if __name__ == "__main__":
    main()
