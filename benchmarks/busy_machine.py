"""`python -m benchmarks.busy_machine`: training with the default threads, beside programs that never rest.

It is compared with one thread, and with all threads spinning as torch leaves them.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

from benchmarks.speed.turns import Contender, Turn
from helm_rllib.cores import usable_cpus
from helm_rllib.tables import table

TURNS = 12
WORK: dict[str, tuple[str, dict[str, Any]]] = {
    "PPO alone": ("doorkey-8x8", {"exploration.method": "none", "algorithm.rollout_length": 32, "env_steps": "1B"}),
    "memory-s11": ("memory-s11", {"algorithm.rollout_length": 8, "algorithm.minibatches": 2, "env_steps": "1B"}),
}
# The environment and the settings of each contender. The spin count is OpenMP's default; once set, it stands.
THREADS: dict[str, tuple[dict[str, str], dict[str, Any]]] = {
    "default": ({}, {}),
    "one": ({"OMP_NUM_THREADS": "1"}, {"resources.pool.threads": 1}),
    "spinning": ({"GOMP_SPINCOUNT": "300000"}, {}),
}


@contextlib.contextmanager
def busy_programs(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            program = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(program.kill)
        yield


def rates(contenders: dict[str, Contender]) -> dict[str, float]:
    """Steps a second, after a turn in which each notices the load."""
    for contender in contenders.values():
        contender.take()
    turns: dict[str, list[Turn]] = {name: [] for name in contenders}
    for _ in range(TURNS):
        for name, contender in contenders.items():
            turns[name].append(contender.take())
    return {name: sum(t.steps for t in taken) / sum(t.seconds for t in taken) for name, taken in turns.items()}


def main() -> None:
    lines: list[tuple[str, ...]] = [
        ("work", "busy programs", "steps/s", "against one thread", "against spinning threads")
    ]
    for work, (experiment, settings) in WORK.items():
        with contextlib.ExitStack() as stack:
            contenders = {}
            for name, (variables, changes) in THREADS.items():
                with mock.patch.dict(os.environ, variables):
                    contenders[name] = Contender(
                        "benchmarks.speed.ours", experiment, settings | changes, watches_memory=False
                    )
                stack.callback(contenders[name].close)
                contenders[name].take(4)
            for count in (0, max(1, usable_cpus() // 2), usable_cpus()):
                with busy_programs(count):
                    rate = rates(contenders)
                ratios = (f"{rate['default'] / rate[other]:.2f}" for other in ("one", "spinning"))
                lines.append((work, str(count), f"{rate['default']:.0f}", *ratios))
    print("\n".join(table(lines)))


if __name__ == "__main__":
    main()
