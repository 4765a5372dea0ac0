"""The `helm-rllib` command. Verbs import torch and Ray only when they need them."""

import gc
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

import typer

from helm_rllib.cli import align, doctor, evaluate, inspect, listing, probe, report, resume, show, sweep, train, trying
from helm_rllib.errors import RunError, UserError

_OBJECTS_PER_COLLECTION = 20_000  # at Python's 700, full collections slow the imports of torch and Ray

app = typer.Typer(
    help="Train agents that remember and explore with frozen pretrained models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("try")(trying.try_env)
app.command()(train.train)
app.command()(show.show)
app.command()(sweep.sweep)
app.command()(resume.resume)
app.command()(evaluate.evaluate)
app.command()(report.report)
app.command()(inspect.inspect)
app.command()(probe.probe)
app.command()(align.align)
app.command("list")(listing.list_choices)
app.command()(doctor.doctor)


class _Warnings(logging.Handler):
    """Prints to whatever `sys.stderr` is at the time, since a run and its progress bar both replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"warning: {record.getMessage()}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None, **settings: Any) -> None:
    """Exit 2 for the user's mistake, 1 for a failure while running, and 130 when interrupted."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # minigrid imports pygame, which greets on stdout
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    logger = logging.getLogger("helm_rllib")
    if not logger.handlers:
        logger.addHandler(_Warnings())
        logger.propagate = False
    try:
        app(arguments, prog_name="helm-rllib", **settings)
    except (UserError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
