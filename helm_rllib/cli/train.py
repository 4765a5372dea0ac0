from pathlib import Path
from typing import Annotated

import typer

from helm_rllib.cli.options import ExperimentArgument, SetOption, command_for, experiment_from, resumable


def train(
    experiment: ExperimentArgument,
    assignments: SetOption = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. By default a new one under ./runs.")] = None,
) -> None:
    """Train an experiment."""
    resolved = experiment_from(experiment, assignments)
    from helm_rllib.training import api

    out = out or api.default_folder(experiment)
    with resumable(out):
        api.train(resolved, out)
    print(f"finished; evaluate it with: {command_for('evaluate', out)}")
