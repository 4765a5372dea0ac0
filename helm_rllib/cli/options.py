"""Arguments that several verbs share."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from helm_rllib.config.loading import read_experiment, resolve
from helm_rllib.config.overrides import parse_assignments
from helm_rllib.config.schema import Experiment
from helm_rllib.storage.files import lasting_path, without_credentials


def user_path(text: str) -> Path:
    """A shell leaves the `~` of `--video=~/clip.gif` as it is."""
    return Path(os.path.expanduser(text))


def path_option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, parser=user_path, metavar="PATH")


ExperimentArgument = Annotated[str, typer.Argument(help="A YAML file, or a packaged name such as quickstart.")]
RunArgument = Annotated[Path, typer.Argument(help="A run folder.")]
DeviceOption = Annotated[str, typer.Option(help="For the frozen models: auto, cpu or cuda.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in memory.length=32.")
]


def experiment_from(source: str, assignments: list[str] | None) -> Experiment:
    return resolve(read_experiment(source), parse_assignments(assignments or []), "--set")


def command_for(verb: str, path: object) -> str:
    """A command that can be pasted into a shell, whatever the path holds."""
    text = str(path)
    return shlex.join(["helm-rllib", verb, f"./{text}" if text.startswith("-") else text])


@contextlib.contextmanager
def resumable(path: object) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        text = without_credentials(str(path))
        has_begun = "://" in text or any((lasting_path(text) / name).exists() for name in ("run.json", "sweep.json"))
        print(
            f"interrupted; go on with: {command_for('resume', text)}" if has_begun else "interrupted", file=sys.stderr
        )
        raise typer.Exit(130) from None


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep what envs print, from Python or from C, out of the result."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
