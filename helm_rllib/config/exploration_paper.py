"""P2's tasks as packaged experiments, at its size and at a laptop's. Their settings depend on the exploration."""

import csv
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from helm_rllib.config.overrides import apply_overrides
from helm_rllib.config.variants import variant_of
from helm_rllib.config.yaml_reader import read_file, read_text

_FOLDER = Path(__file__).parents[1] / "experiments" / "p2"
_ENCODER_KEYS = ("exploration.text_encoder", "exploration.image_encoder")


@functools.cache
def _files() -> tuple[dict[str, Any], list[dict[str, str]]]:
    with (_FOLDER / "tuned.csv").open(encoding="utf-8", newline="") as file:
        return read_file(_FOLDER / "tasks.yaml").data, list(csv.DictReader(file))


def exploration_paper_summaries() -> dict[str, str]:
    return {name: task["summary"] for name, task in _files()[0]["tasks"].items()}


def exploration_paper_experiment(name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The task's settings for the exploration that the dotted `overrides` choose. It does not apply them."""
    settings = _files()[0]
    task = settings["tasks"][name]
    group = settings["groups"][task["group"]]
    by_method = settings["methods"].get(task["group"], {})
    usual_goal = "grounded" if "grounded" in task and "env.id" not in overrides else "words"
    if task["group"] == "small-playroom" and str(overrides.get("policy.goal", usual_goal)).lower() == "grounded":
        group = apply_overrides(group | settings["grounded"], task.get("grounded", {}))
    try:
        method, kind = variant_of("exploration", {"method": overrides["exploration.method"]})
    except (KeyError, ValueError):  # validation reports a wrong name
        method, kind = variant_of("exploration", group["exploration"])
    shared = {key: value for key, value in by_method.get("every", {}).items() if key in kind.model_fields}
    changes = {f"exploration.{key}": value for key, value in (shared | by_method.get(method, {})).items()}
    changes |= {"env.id": f"helm_rllib/{task['env']}", "exploration.method": method}
    tuned = _tuned(task.get("tuned"), method, overrides)
    if group["algorithm"]["name"] != "impala":  # P2's entropy costs suit advantages that are not standardised
        tuned.pop("algorithm.entropy_coefficient", None)
    return apply_overrides(group, changes | tuned)


def _tuned(table: str | None, method: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The row for the encoder whose family is in the model's name, or else for the method's default encoder."""
    rows = [row for row in _files()[1] if (row["settings"], row["method"]) == (table, method)]
    model = "".join(str(overrides.get(key, "")).rpartition("/")[2].lower() for key in _ENCODER_KEYS)
    row = next((row for row in rows if row["encoder"] in model), rows[0] if rows else {})
    return {key: read_text(text, key).data for key, text in row.items() if "." in key and text}
