"""Train the runs of a table that results/ lacks, keep their small files there, and report on the table."""

import argparse
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.evidence.kept import COMMAND, RESULTS, WORK, kept_run
from benchmarks.evidence.rows import tables
from helm_rllib.config.schema import Experiment
from helm_rllib.storage.run_folder import RunFolder


def main() -> None:
    parser, every = argparse.ArgumentParser("python -m benchmarks.evidence", description=__doc__), tables()
    parser.add_argument("table", choices=every)
    parser.add_argument("--rows", nargs="+", help="only these")
    parser.add_argument("--seeds", type=int, help="so many for each row, in place of its own number")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, each on one thread")
    options = parser.parse_args()
    rows = {row.name: row for row in every[options.table]}
    if set(options.rows or ()) - rows.keys():
        parser.error(f"the rows of {options.table} are {', '.join(rows)}")
    if options.jobs < 1 or (options.seeds is not None and options.seeds < 1):
        parser.error("--jobs and --seeds must be at least 1")
    jobs, planners = ThreadPoolExecutor(options.jobs), ThreadPoolExecutor(len(rows))

    def start(experiment: Experiment, name: str, episodes: int) -> Callable[[], RunFolder]:
        return jobs.submit(kept_run, experiment, WORK / name, RESULTS / name, episodes).result

    try:
        list(planners.map(lambda name: rows[name].run(start, options.seeds), dict.fromkeys(options.rows or rows)))
    finally:
        jobs.shutdown(cancel_futures=True)
    subprocess.run([*COMMAND, "report", RESULTS / options.table, "--out", WORK / f"{options.table}-report"], check=True)


if __name__ == "__main__":
    main()
