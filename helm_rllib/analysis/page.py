"""Self-contained HTML pages. Every value is escaped, and the browser is told to fetch nothing."""

import base64
import os
from pathlib import Path
from typing import Any

import jinja2

from helm_rllib.errors import UserError

_MARK = b'<meta name="generator" content="helm-rllib">'


def png_uri(content: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def render(template: str, **values: Any) -> bytes:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(values).encode(errors="backslashreplace")


def is_our_page(path: Path) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return _MARK in file.read(1024)


def check_writable(folder: Path) -> None:
    """Before the work, and without making the folder."""
    there = next(each for each in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(each))
    if not os.path.isdir(there) or not os.access(there, os.W_OK | os.X_OK):
        raise UserError(f"{there} is not a folder that can be written; choose another --out")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make {folder}: {error.strerror}; choose another --out") from None
