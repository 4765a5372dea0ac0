"""Errors that are the user's to mend."""

import difflib
from collections.abc import Iterable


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
