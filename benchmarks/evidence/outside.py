"""Run `helm-rllib try` on benchmarks that others wrote, with and without changes, and keep the runs in results/."""

import argparse
import json
from pathlib import Path

from benchmarks import crafter_score
from benchmarks.evidence import tried
from benchmarks.evidence.kept import RESULTS, WORK
from benchmarks.evidence.markdown import markdown_table
from helm_rllib.storage.run_folder import RunFolder

TABLE = "outside"
_LANGUAGE_MODEL = "distilbert/distilgpt2"
_CLIP = "memory.image_encoder=clip-vit-b-32"
_FROZEN = ["memory.method=helm_v2", _CLIP, "precision.language_model=auto"]
_CRAFTERS_PROTOCOL = ["env.max_episode_steps=10000", "env.metrics=achievements", "logging.episodes=true"]
_CRAFTER = ["crafter:Env", "env_steps=1M", *_CRAFTERS_PROTOCOL]
_SHORT_HORIZON = ["algorithm.gamma=0.95", "algorithm.gae_lambda=0.65"]
_VARIANT = ["memory.method=none", "algorithm.minibatches=8", "algorithm.entropy_coefficient=0.03"]


def _with_language_models(task: str, command: list[str], length: int) -> dict[str, list[str]]:
    frozen = [*command, *_FROZEN, f"memory.length={length}"]
    return {
        f"{task}-try": command,
        f"{task}-helm_v2": [*frozen, f"memory.language_model={_LANGUAGE_MODEL}"],
        f"{task}-random": [*frozen, f"memory.language_model=random:{_LANGUAGE_MODEL}"],
    }


def _of_memory_gym(task: str, env_id: str) -> dict[str, list[str]]:
    """On the other benchmarks, `try` itself chooses `gru` and no bonus."""
    command = [env_id, "env_steps=2M"]
    plain = [*command, "memory.method=gru", "exploration.method=none"]
    return _with_language_models(task, command, 128) | {f"{task}-gru": plain}


ROWS = {  # an env, and what is set
    "crafter-try": _CRAFTER,
    "crafter-horizon": [*_CRAFTER, *_SHORT_HORIZON],
    "crafter-variant": [*_CRAFTER, *_SHORT_HORIZON, *_VARIANT],
    **_of_memory_gym("mystery-path", "MysteryPath-Grid-v0"),
    "mystery-path-bag": ["MysteryPath-Grid-v0", "env_steps=2M", "memory.method=bag", _CLIP],
    **_of_memory_gym("mortar-mayhem", "MortarMayhem-Grid-v0"),
    **_with_language_models("repeat-first", ["popgym-RepeatFirstEasy-v0", "env_steps=1M"], 64),
    **_with_language_models("repeat-previous", ["popgym-RepeatPreviousEasy-v0", "env_steps=1M"], 64),
}


def keep(name: str, seed: int, work: Path, results: Path) -> None:
    run = work / f"{name}-{seed}"
    kept = tried.kept_try(ROWS[name], seed, run, results / TABLE / run.name)
    if kept.experiment().logging.episodes and not (file := kept.path / "achievements.json").exists():
        file.write_text(json.dumps(crafter_score.rates(RunFolder(run)), indent=2) + "\n")


def _cells(name: str, runs: list[RunFolder]) -> list[str]:
    _, choices, steps, scores, at_random = tried.cells(runs, by_return=True)
    if runs[0].experiment().logging.episodes:
        rates = [json.loads((run.path / "achievements.json").read_text()) for run in runs]
        scores, at_random = ", ".join(f"{crafter_score.score(each):.1f}%" for each in rates), ""
    return [f"`{name}`", choices, steps, scores, at_random]


def table(results: Path) -> str:
    kept = {name: tried.kept_seeds(results / TABLE, name) for name in ROWS}
    lines = [_cells(name, runs) for name, runs in kept.items() if runs]
    return markdown_table(["Row", *tried.HEADER[1:]], lines, [f"`{name}`" for name, runs in kept.items() if not runs])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.evidence.outside", description=__doc__)
    for name, seed in tried.asked_for(parser, list(ROWS)):
        keep(name, seed, WORK / TABLE, RESULTS)


if __name__ == "__main__":
    main()
