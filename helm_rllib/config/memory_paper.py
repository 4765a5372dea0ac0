"""P1's 15 tasks as packaged experiments: shared settings, and a table of what was tuned per task and method."""

import csv
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from helm_rllib.config.memory import BagSettings, CoreSettings, EncoderMemorySettings, FrozenMemorySettings
from helm_rllib.config.overrides import apply_overrides
from helm_rllib.config.variants import variant_of
from helm_rllib.config.yaml_reader import read_file

_FOLDER = Path(__file__).parents[1] / "experiments" / "p1"
# The authors published settings for four methods. The others take those of the method that they vary.
_TUNED_AS = {"none": "none", "lstm": "lstm", "helm": "helm", "helm_shift": "helm"}
_FINAL_ENTROPY_COEFFICIENT = 1e-4


@functools.cache
def _files() -> tuple[dict[str, Any], dict[tuple[str, str], dict[str, str]]]:
    with (_FOLDER / "tuned.csv").open(encoding="utf-8", newline="") as file:
        tuned = {(row["task"], row["method"]): row for row in csv.DictReader(file)}
    return read_file(_FOLDER / "tasks.yaml").data, tuned


def memory_paper_summaries() -> dict[str, str]:
    return {name: f"The memory paper on {task['env.id']}" for name, task in _files()[0]["tasks"].items()}


def memory_paper_experiment(name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The task's settings for the memory method that the dotted `overrides` choose. It does not apply them."""
    settings, tuned = _files()
    try:
        method, kind = variant_of("memory", {"method": overrides.get("memory.method", "helm_v2")})
    except ValueError:
        method, kind = "helm_v2", EncoderMemorySettings  # validation reports the wrong name
    is_trained = issubclass(kind, CoreSettings)
    row, task = tuned[name, _TUNED_AS.get("lstm" if is_trained else method, "helm_v2")], dict(settings["tasks"][name])
    length = task.pop("memory.length")
    if any(key.startswith("env.") or key == "env" for key in overrides.keys() - {"env.return_range"}):
        if overrides.get("env.id", task["env.id"]) != task["env.id"]:
            task.pop("env.has_success", None)
        task["env.return_range"] = None  # it holds for the stock task only
    changes: dict[str, Any] = {
        "memory.method": method,
        **{f"algorithm.{key}": row[key] for key in ("learning_rate", "entropy_coefficient", "rollout_length")},
    }
    if row["entropy_decay"] == "linear":
        changes["algorithm.final_entropy_coefficient"] = _FINAL_ENTROPY_COEFFICIENT
    if is_trained:
        rollout = overrides.get("algorithm.rollout_length", row["rollout_length"])
        changes |= {"memory.length": rollout, "memory.skip_connection": False, "policy.encoder": "helm_small_cnn"}
    elif issubclass(kind, FrozenMemorySettings):
        changes |= {"memory.length": length, "memory.standardise_history": False}
    elif issubclass(kind, BagSettings):
        changes["memory.image_encoder"] = EncoderMemorySettings(method="helm_v2").image_encoder  # the paper's
    return apply_overrides(settings["shared"], task | changes)
