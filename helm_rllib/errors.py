"""Errors that are the user's to mend."""

import difflib
import os
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = f"{Path(__file__).parent}{os.sep}"
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class UserError(ValueError):
    """Bad input. The message names the cause and the fix; the CLI prints it alone and exits 2."""


class RunError(RuntimeError):
    """Work stopped for a known reason, such as a full disk. The CLI prints the message alone and exits 1."""


def suggestion(word: str, choices: Iterable[str], prefix: str = "") -> str:
    """'did you mean x?' for the closest choice, or else the list of choices."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1)
    if close:
        return f"did you mean {prefix}{by_lowercase[close[0]]}?"
    return f"choose from {', '.join(by_lowercase.values())}"


def describe_failure(error: BaseException) -> str:
    """The type and the text of an error in a user's code, with the last line of that code that ran."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith((_PACKAGE, "<"))]
    uninstalled = [frame for frame in theirs if not frame.filename.startswith(_LIBRARIES)]
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if not theirs or isinstance(error, SyntaxError):  # whose text has the place
        return text
    last = (uninstalled or theirs)[-1]
    return f"{text} (at {Path(last.filename).name}, line {last.lineno}: {last.line})"
