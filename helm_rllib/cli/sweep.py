from typing import Annotated

import typer

from helm_rllib.cli.options import resumable


def sweep(
    file: Annotated[str, typer.Argument(help="A YAML file with `base` and `grid`.")],
    out: Annotated[str | None, typer.Option(help="A folder or a URI. By default a new folder under ./runs.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the trials and what they need.")] = False,
) -> None:
    """Run a grid on Ray Tune, with one run folder per trial."""
    from helm_rllib.sweeps import api

    if dry_run:
        print(api.dry_run(file))
        return
    out = out or str(api.default_folder(file))
    with resumable(out):
        api.sweep(file, out)
