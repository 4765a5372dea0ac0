"""Keep the results of quickstart runs in docs/quickstart.json, and draw the learning curve from that file.

python benchmarks/quickstart_curve.py RUN...    evaluate these runs, replace the results, and draw
python benchmarks/quickstart_curve.py           draw only
"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from helm_rllib.agent.agent import TrainedRun
from helm_rllib.agent.evaluation import evaluate
from helm_rllib.agent.run_folder import RunFolder

RESULTS = Path(__file__).parents[1] / "docs" / "quickstart.json"
EPISODES = 200
STYLES = {"helm_v2": ("#1f6fb4", "helm_v2 + lse_ngu"), "none": ("#d9822b", "no memory + lse_ngu")}


def result_of(path: str) -> dict[str, Any]:
    folder = RunFolder(path)
    experiment, rows = folder.experiment(), [row for row in folder.rows() if row["success_rate"] is not None]
    return {
        "memory": experiment.memory.method,
        "seed": experiment.seed,
        "evaluation": evaluate(TrainedRun(path), EPISODES, seed=0),
        "env_steps": [row["env_steps"] for row in rows],
        "training_success": [round(row["success_rate"], 3) for row in rows],
    }


def draw(results: list[dict[str, Any]]) -> None:
    figure = Figure(figsize=(7, 3.1), layout="constrained")
    axes, lines = figure.subplots(), {}
    for result in results:
        colour, label = STYLES[result["memory"]]
        thousands = [steps / 1000 for steps in result["env_steps"]]
        [lines[label]] = axes.plot(thousands, result["training_success"], color=colour, linewidth=1, alpha=0.85)
    lines["guessing"] = axes.axhline(0.5, color="0.3", linestyle=":", linewidth=1)
    axes.set(xlabel="env steps (thousands)", ylabel="training success", ylim=(0, 1.02), xlim=(0, None))
    axes.set_title("MiniGrid-MemoryS11, a line per seed; DINOv2-small and distilgpt2 as stand-ins", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(lines.values(), lines.keys(), loc="lower right", frameon=False)
    figure.savefig(RESULTS.with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    if runs := sys.argv[1:]:
        RESULTS.write_text("[\n" + ",\n".join(json.dumps(result_of(run)) for run in runs) + "\n]\n")
    saved = json.loads(RESULTS.read_text())
    for each in saved:
        print(each["memory"], each["seed"], json.dumps(each["evaluation"]))
    draw(saved)
