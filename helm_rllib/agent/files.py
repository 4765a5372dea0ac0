"""Writes that leave either the old file or the whole new one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from helm_rllib.errors import RunError

PARTIAL_SUFFIX = ".partial"


@contextlib.contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Turn a failed write, such as on a full disk, into a plain message."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write {path}: {error.strerror or error}. What was saved before is intact; make room or mend "
            "the cause, then go on with `helm-rllib resume`"
        ) from error


def write_atomically(path: Path, content: bytes | str) -> None:
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
