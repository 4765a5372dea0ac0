"""Writes commands.md from the command line's help and the public functions: python docs/commands.py"""

import inspect
from pathlib import Path
from typing import Any

import typer

import helm_rllib
from helm_rllib.cli.app import app

_HEAD = """# Command line and Python

`python docs/commands.py` writes this page from the code. The command is `helm-rllib`. It exits with 2 for a mistake in
its input, 1 for a failure while running, and 130 when it is interrupted."""
_PYTHON = """## Python

These functions of `helm_rllib`, and the base classes of [`helm_rllib.extend`](extending.md), are public. A mistake in
their input raises `ValueError`."""


def _row(parameter: Any) -> str:
    is_option = parameter.param_type_name == "option"
    name = parameter.opts[0] if is_option else parameter.name.upper()
    default = "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
    return f"| `{name}` | {'required' if parameter.required else default} | {parameter.help or ''} |"


def _verb(name: str, command: Any) -> str:
    head = ["| Argument | Default | Meaning |", "|---|---|---|"] if command.params else []
    table = "\n".join([*head, *map(_row, command.params)])
    return f"### {name}\n\n{command.help}\n\n{table}".rstrip()


def _function(name: str) -> str:
    function = getattr(helm_rllib, name)
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    meaning = (inspect.getdoc(function) or "").partition("\n\nRaises:")[0]
    return f"### {name}\n\n`{name}{inspect.Signature(parameters)}`\n\n{meaning}"


def page() -> str:
    group: Any = typer.main.get_command(app)
    verbs = [_verb(name, command) for name, command in group.commands.items()]
    return "\n\n".join([_HEAD, "## Verbs", *verbs, _PYTHON, *map(_function, helm_rllib.__all__)]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
