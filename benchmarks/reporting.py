"""`python -m benchmarks.reporting RUN`: time `report` on 1,000 copies of a run, beside only parsing their metrics."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from helm_rllib.config.loading import experiment_yaml, load_experiment
from helm_rllib.storage.run_folder import RunFolder

GROUPS, SEEDS = 100, 10


def main(run: RunFolder) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(GROUPS * SEEDS):
            (copy := Path(folder) / "runs" / str(number)).mkdir(parents=True)
            changes = {"seed": number % SEEDS, "algorithm.learning_rate": 1e-5 * (1 + number // SEEDS)}
            (copy / "config.yaml").write_text(experiment_yaml(load_experiment(run.experiment(), changes)))
            for name in ("run.json", "metrics.jsonl"):
                shutil.copyfile(run.path / name, copy / name)
        started = time.perf_counter()
        rows = sum(len([*map(json.loads, file.read_text().splitlines())]) for file in Path(folder).glob("*/*/*.jsonl"))
        parsed = time.perf_counter()
        command = [sys.executable, "-m", "helm_rllib", "report", f"{folder}/runs", "--out", f"{folder}/report"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        seconds = time.perf_counter() - parsed
    print(
        f"{GROUPS * SEEDS:,} runs, {rows:,} rows: {seconds:.1f} s, {seconds / (parsed - started):.1f} times the parsing"
    )


if __name__ == "__main__":
    main(RunFolder(sys.argv[1]))
