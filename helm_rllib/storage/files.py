"""Where results go, and writes that leave either the old file or the whole new one."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from helm_rllib.errors import RunError

PARTIAL_SUFFIX = ".partial"
_RESUME = "go on with `helm-rllib resume`"
AGAIN = "run the command again"


def without_credentials(location: str) -> str:
    return re.sub(r"(?<=://)[^/?]*@", "", location)


def lasting_path(path: str | os.PathLike[str]) -> Path:
    """An absolute path. A job's uploaded working directory is temporary, so there a relative path starts at home."""
    is_upload = "runtime_resources" in Path.cwd().parts
    return (Path.home() if is_upload else Path.cwd()) / os.path.expanduser(path)


@contextlib.contextmanager
def writing(path: Path | str, advice: str = _RESUME) -> Iterator[None]:
    """Turn a failed write, such as on a full disk, into a plain message."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write {path}: {error.strerror or error}. What was saved before is intact; make room or mend "
            f"the cause, then {advice}"
        ) from error


def write_atomically(path: Path, content: bytes | str, advice: str = _RESUME) -> None:
    with replacing(path, advice) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def replacing(path: Path, advice: str = _RESUME) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    with writing(path, advice):
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
