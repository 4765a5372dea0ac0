import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from helm_rllib.cli.options import DeviceOption, JsonOption, RunArgument, path_option, stdout_to_stderr
from helm_rllib.config.env import EnvSettings
from helm_rllib.config.metric_names import count_name
from helm_rllib.config.overrides import apply_overrides, flatten, parse_assignments
from helm_rllib.config.validation import validate
from helm_rllib.config.values import parse_count
from helm_rllib.errors import UserError
from helm_rllib.storage.files import AGAIN, write_atomically
from helm_rllib.storage.run_folder import RunFolder
from helm_rllib.tables import cell, csv_bytes, table

_OF_EVERY_EPISODE = 6  # columns, before the env's own metrics


def evaluate(
    run: RunArgument,
    episodes: Annotated[int, typer.Option(min=1, help="How many fresh episodes to play.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="Picks the episodes and the sampled actions.")] = 0,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="env.KEY=VALUE", help="Play another env with the same spaces.")
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="STEP", help="The env steps of a checkpoint. By default the newest.")
    ] = None,
    episodes_csv: Annotated[Path | None, path_option("Save a line for each episode, as .csv.")] = None,
    video: Annotated[Path | None, path_option("Save the first five episodes as .mp4 or .gif.")] = None,
    greedy: Annotated[bool, typer.Option("--greedy", help="Take the likeliest action instead of sampling.")] = False,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Play fresh episodes with a run's policy."""
    env = _env_with(RunFolder(run).experiment().env, assignments or [])
    env_steps = None if checkpoint is None else _steps_in(checkpoint)
    if episodes_csv:
        _check_csv_path(episodes_csv)
    with stdout_to_stderr():
        from helm_rllib.agent.video import check_video_path

        if video:
            check_video_path(video)
        from helm_rllib.agent import acting, evaluation

        trained = acting.TrainedRun(run, device, env_steps)
        trained.move_to(env)
        played = evaluation.evaluate(trained, episodes, seed, greedy, video)
    result = played.summary | {"status": trained.status} | ({"set": assignments} if assignments else {})
    head = list(played.episodes[0])
    print(json.dumps(result) if as_json else _as_text(result, head[_OF_EVERY_EPISODE:]))
    if episodes_csv:
        write_atomically(episodes_csv, csv_bytes(head, played.episodes), AGAIN)


def _env_with(env: EnvSettings, assignments: list[str]) -> EnvSettings:
    overrides = flatten(parse_assignments(assignments))
    if other := next((key for key in overrides if not key.startswith("env.")), None):
        raise UserError(f"evaluate --set changes keys of env alone, and {other} is none; the agent stays as it trained")
    changed: EnvSettings = validate(
        EnvSettings, apply_overrides({"env": env.model_dump()}, overrides)["env"], "env.", lambda _: "--set"
    )
    return changed


def _steps_in(text: str) -> int:
    try:
        return parse_count(text)
    except ValueError as error:
        raise UserError(f"--checkpoint is {text!r}, but {error}") from None


def _check_csv_path(path: Path) -> None:
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise UserError(f"--episodes-csv {path} must be a file that ends in .csv")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot write --episodes-csv {path}: {error.strerror}; choose another folder") from None
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"cannot write --episodes-csv {path}; choose another folder")


def _success_text(result: dict[str, Any]) -> str:
    if result["success_rate"] is None:
        return "none for this task"
    return f"{result['success_rate']:.1%}" + " (guessed from the last reward)" * result["success_is_guessed"]


def _mean_text(result: dict[str, Any], name: str) -> str:
    count = result.get(count_name(name))
    return f"{result[name]:.4g}" + (f" (in {count} of {result['episodes']} episodes)" if count else "")


def _as_text(result: dict[str, Any], metrics: list[str]) -> str:
    lines = [
        ("trained for", f"{result['env_steps']:,} env steps ({result['status']})"),
        *(("played with", assignment) for assignment in result.get("set", ())),
        *((role.replace("_", " "), name) for role, name in result["models"].items()),
        ("episodes", str(result["episodes"])),
        ("success rate", _success_text(result)),
        ("task return", f"{result['task_return']:.4g}"),
        *([("normalised", f"{result['normalised_return']:.4g}")] if "normalised_return" in result else []),
        ("episode length", f"{result['episode_length']:.1f}"),
        *((name, _mean_text(result, name)) for name in metrics),
        *([("video", result["video"])] if "video" in result else []),
    ]
    return "\n".join(table([(cell(name), cell(value)) for name, value in lines]))
