import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from helm_rllib.cli.inspect import write_page
from helm_rllib.cli.options import SetOption, command_for, path_option, resumable, stdout_to_stderr
from helm_rllib.config.loading import resolve
from helm_rllib.config.overrides import apply_overrides, flatten, parse_assignments
from helm_rllib.config.schema import Experiment
from helm_rllib.config.yaml_reader import Document
from helm_rllib.errors import UserError
from helm_rllib.storage.run_folder import require_unused
from helm_rllib.tables import cell, table

if TYPE_CHECKING:
    from helm_rllib.training.choices import Choice

EPISODES = 100


def try_env(
    env_id: Annotated[str, typer.Argument(metavar="ENV_ID", help="A gymnasium id, or my_module:MyEnv.")],
    assignments: SetOption = None,
    out: Annotated[Path | None, path_option("The run folder. By default a new one under ./runs.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the choices, and train nothing.")] = False,
) -> None:
    """Choose settings for an env, train, and compare the agent with random play."""
    overrides = flatten(parse_assignments(assignments or []))
    if "env.id" in overrides:
        raise UserError("try takes the env as its argument; remove --set env.id")
    if out:
        require_unused(out)
    experiment = _chosen(env_id, overrides)
    if dry_run:
        return
    from helm_rllib.training import api

    out = out or api.default_folder("try")
    with resumable(out):
        api.train(experiment, out)
    print(f"playing {EPISODES} fresh episodes, and the same ones at random", flush=True)
    with stdout_to_stderr():
        from helm_rllib.agent.acting import TrainedRun
        from helm_rllib.analysis.against_random import against_random

        trained = TrainedRun(out)
        comparison = against_random(trained, EPISODES, out / "video.mp4")
    print(*comparison, f"Video: {cell(str(out / 'video.mp4'))}", sep="\n")
    write_page(trained, str(out), out / "inspect.html")
    print(f"To go on, edit a copy of the settings, or train them again: {command_for('train', out / 'config.yaml')}")


def _chosen(env_id: str, overrides: dict[str, Any]) -> Experiment:
    """Play the env, and print the choices. The user's settings win."""
    of_the_env = {key: value for key, value in overrides.items() if key.startswith("env.")}
    plain = resolve(Document({"env": {"id": env_id}}, "try"), of_the_env, "--set")
    with stdout_to_stderr():
        from helm_rllib.envs.survey import SURVEY_STEPS, survey

        print(f"playing {SURVEY_STEPS:,} random steps of {cell(env_id)}", flush=True)
        facts = survey(plain.env)
    from helm_rllib.cores import usable_cpus
    from helm_rllib.training.choices import choose, estimated_seconds

    choices = choose(facts, usable_cpus(), overrides)
    settings = {"env.id": env_id} | {key: value for choice in choices for key, value in choice.settings.items()}
    experiment = resolve(Document(apply_overrides({}, settings), "try's choice"), overrides, "--set")
    print(*table([_line(choice) for choice in choices]), sep="\n")
    minutes = estimated_seconds(facts, experiment) / 60
    print(f"expect {math.ceil(minutes / 2)} to {math.ceil(3 * minutes)} minutes, and any downloads", flush=True)
    return experiment


def _line(choice: "Choice") -> tuple[str, str, str]:
    return choice.part, cell(choice.what), f"({choice.reason})"
