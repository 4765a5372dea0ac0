"""Reading what earlier formats wrote. The files stay as they are; `docs/run-folder.md` lists the differences."""

from dataclasses import replace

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
    return replace(checkpoint, groups=groups, format_version=2)


def _renamed(arrays: Arrays, old: str, new: str) -> Arrays:
    return {new + name.removeprefix(old) if name.startswith(old) else name: array for name, array in arrays.items()}
