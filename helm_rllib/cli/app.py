"""The `helm-rllib` command. Verbs import torch and Ray only when they need them."""

import logging
import os
import sys
from collections.abc import Sequence

import typer

from helm_rllib.cli import doctor, evaluate, listing, resume, show, train
from helm_rllib.errors import RunError, UserError

app = typer.Typer(
    help="Train agents that remember and explore with frozen pretrained models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(train.train)
app.command()(show.show)
app.command()(resume.resume)
app.command()(evaluate.evaluate)
app.command("list")(listing.list_choices)
app.command()(doctor.doctor)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit 2 for the user's mistake, 1 for a failure while running, and 130 when interrupted."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # minigrid imports pygame, which greets on stdout
    logger = logging.getLogger("helm_rllib")
    if not logger.handlers:
        logger.addHandler(handler := logging.StreamHandler())
        handler.setFormatter(logging.Formatter("warning: %(message)s"))
        logger.propagate = False
    try:
        app(arguments, prog_name="helm-rllib")
    except (UserError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
