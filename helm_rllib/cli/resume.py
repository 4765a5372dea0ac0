from typing import Annotated

import typer

from helm_rllib.cli.options import resumable


def resume(folder: Annotated[str, typer.Argument(metavar="DIR", help="The folder of a run or a sweep.")]) -> None:
    """Go on from the last whole checkpoint."""
    from helm_rllib.sweeps import api

    with resumable(folder):
        api.resume(folder)
    print("complete")
