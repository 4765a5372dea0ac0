"""`python benchmarks/lifelong_bonuses.py OUT SEED...`: P2's figure 4 and the noisy TV, on MiniGrid-DoorKey-5x5.

Runs that OUT already holds are not trained again.
"""

import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import helm_rllib
from helm_rllib.launch.cluster import ray_session
from helm_rllib.storage.run_folder import RunFolder
from helm_rllib.tables import table

SHARED = {"env.id": "MiniGrid-DoorKey-5x5-v0", "env_steps": 40_000, "algorithm.rollout_length": 32}
# (method, with the TV); `s_ld` needs the `ld` run before it
ROWS = [
    *((method, False) for method in ("none", "vis_rnd", "lang_rnd", "ld", "s_ld")),
    ("vis_rnd", True),
    ("lang_rnd", True),
]


def trained(out: Path, method: str, has_tv: bool, seed: int) -> RunFolder:
    settings: dict[str, Any] = SHARED | {"seed": seed, "exploration.method": method}
    settings |= {"env.noisy_tv_action": 6} if has_tv else {}
    settings |= {} if method == "none" else {"exploration.bonus_scale": 1e-3}
    settings |= {} if method in ("none", "lang_rnd") else {"exploration.encoder": "small_cnn"}
    settings |= (
        {"exploration.source_run": str(out / f"ld-{seed}"), "exploration.source_steps": 4000}
        if method == "s_ld"
        else {}
    )
    path = out / f"{method}{'-tv' * has_tv}-{seed}"
    if path.exists():
        helm_rllib.resume(path)
    else:
        helm_rllib.train(helm_rllib.load_experiment("doorkey-8x8", settings), path)
    return RunFolder(path)


def main(out: Path, seeds: list[int]) -> None:
    lines = [("bonus", "TV", "last training success", "steps to 50%", "share of steps at the TV")]
    with ray_session():
        runs = {(*row, seed): trained(out, *row, seed).rows() for seed in seeds for row in ROWS}
    for method, has_tv in ROWS:
        logs = [runs[method, has_tv, seed] for seed in seeds]
        # Until most first episodes have timed out, the only ones that have ended are successes.
        halves = [
            next((r["env_steps"] for r in log if r["episodes"] >= 32 and r["success_rate"] >= 0.5), None)
            for log in logs
        ]
        lines.append((
            method,
            "yes" if has_tv else "no",
            ", ".join(f"{log[-1]['success_rate']:.0%}" for log in logs),
            ", ".join("never" if steps is None else f"{steps / 1000:.0f}k" for steps in halves),
            ", ".join(f"{fmean(row['noisy_tv_share'] for row in log):.0%}" for log in logs) if has_tv else "-",
        ))  # fmt: skip
    print("\n".join(table(lines)))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), [int(seed) for seed in sys.argv[2:]])
