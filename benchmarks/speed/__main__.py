"""Time training against its baselines; print a table, and write JSON."""

import argparse
import functools
import json
import os
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import torch

from benchmarks.machine import hardware
from benchmarks.speed.commands import shared_pool, start_up, time_to_success
from benchmarks.speed.races import RACES, run_race
from benchmarks.speed.table import table_of


def main() -> None:
    parts: dict[str, Callable[[], list[dict[str, Any]]]] = {
        **{name: functools.partial(run_race, race) for name, race in RACES.items()},
        "pool": lambda: shared_pool(options.cores),
        "start-up": start_up,
        "quickstart": time_to_success,
    }
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), metavar="PART", help=", ".join(parts))
    parser.add_argument("--out", type=Path, default=Path("runs/bench.json"), help="its other parts are kept")
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    if not hasattr(os, "sched_setaffinity"):
        parser.error("it needs Linux, to hold all contenders to the same cores")
    if not 1 <= options.cores <= len(cores := sorted(os.sched_getaffinity(0))):
        parser.error(f"--cores must be from 1 to {len(os.sched_getaffinity(0))}")

    os.sched_setaffinity(0, cores[: options.cores])
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "RAY_ADDRESS": "local"}
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(name, None)
    torch.set_num_threads(options.cores)
    results = json.loads(options.out.read_text()) if options.out.exists() else {}
    options.out.parent.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        results[name] = {"hardware": hardware(torch.device("cpu")), "date": str(date.today()), "rows": parts[name]()}
        options.out.write_text(json.dumps(results, indent=1) + "\n")
    print(table_of(results))


if __name__ == "__main__":
    main()
