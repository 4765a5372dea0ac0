"""Reading what earlier formats wrote. The files stay as they are; `docs/run-folder.md` lists the differences."""

from dataclasses import replace
from typing import Any

from helm_rllib.config.metric_names import COUNTS
from helm_rllib.storage.checkpoints import Arrays, Checkpoint

_OF_NGU_ALONE = ("mean_distance", "distances_seen", "errors.")


def upgraded_checkpoint(checkpoint: Checkpoint, exploration_method: str) -> Checkpoint:
    if checkpoint.format_version > 1:
        return checkpoint
    groups = dict(checkpoint.groups)
    for group, prefix in (("policy", ""), ("optimiser", ""), ("target", "policy.")):
        if group in groups:
            groups[group] = _renamed(groups[group], f"{prefix}lstm.", f"{prefix}core.cell.")
    # Every run had the statistics of every method, used or not.
    bonus = groups.pop("bonus")
    if exploration_method != "none":
        unused = () if exploration_method.endswith("_ngu") else _OF_NGU_ALONE
        groups["bonus"] = {name: array for name, array in bonus.items() if not name.startswith(("bonuses.", *unused))}
        groups["normaliser"] = {name: bonus[f"bonuses.{name}"] for name in ("count", "mean", "variance")}
    groups["from_source_run"] = groups.pop("given", {})
    return replace(checkpoint, groups=groups, progress=_upgraded_progress(checkpoint.progress), format_version=2)


def _upgraded_progress(progress: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not tell a guess from a verdict. So its successes stand for now, and new episodes decide."""
    recent = [
        [
            task_return,
            length,
            bool(success),
            "unknown",
            True,
            {k: x for k, x in zip(COUNTS, counts, strict=False) if x is not None},
        ]
        for task_return, length, success, *counts in progress["recent_episodes"]
    ]
    kept = {key: value for key, value in progress.items() if key != "has_success"}
    return kept | {"recent_episodes": recent, "evidence": ["paid last"] if progress["has_success"] else []}


def _renamed(arrays: Arrays, old: str, new: str) -> Arrays:
    return {new + name.removeprefix(old) if name.startswith(old) else name: array for name, array in arrays.items()}
