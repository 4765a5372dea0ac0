import json
from pathlib import Path
from typing import Annotated, Any

import typer

from helm_rllib.cli.options import DeviceOption, JsonOption, RunArgument, stdout_to_stderr
from helm_rllib.envs.outcomes import COUNTS
from helm_rllib.storage.run_folder import RunFolder


def evaluate(
    run: RunArgument,
    episodes: Annotated[int, typer.Option(min=1, help="How many fresh episodes to play.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="Picks the episodes and the sampled actions.")] = 0,
    video: Annotated[Path | None, typer.Option(help="Save the first five episodes as .mp4 or .gif.")] = None,
    greedy: Annotated[bool, typer.Option("--greedy", help="Take the likeliest action instead of sampling.")] = False,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Play fresh episodes with a run's newest checkpoint."""
    RunFolder(run).record()
    with stdout_to_stderr():
        from helm_rllib.agent.video import check_video_path

        if video:
            check_video_path(video)
        from helm_rllib.agent import acting, evaluation

        result = evaluation.evaluate(acting.TrainedRun(run, device), episodes, seed, greedy, video)
    print(json.dumps(result) if as_json else _as_text(result))


def _as_text(result: dict[str, Any]) -> str:
    success = result["success_rate"]
    lines = {
        "trained for": f"{result['env_steps']:,} env steps ({result['status']})",
        **{role.replace("_", " "): name for role, name in result["models"].items()},
        "episodes": result["episodes"],
        "success rate": "none for this task" if success is None else f"{success:.1%}",
        "task return": f"{result['task_return']:.4g}",
        **({"normalised": f"{result['normalised_return']:.4g}"} if "normalised_return" in result else {}),
        "episode length": f"{result['episode_length']:.1f}",
        **{name.replace("_", " "): f"{result[name]:.4g}" for name in COUNTS if name in result},
        **({"video": result["video"]} if "video" in result else {}),
    }
    return "\n".join(f"{name:<15} {value}" for name, value in lines.items())
