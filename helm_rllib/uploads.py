"""The copy of a project that `ray job submit --working-dir` makes, and that goes when the job ends."""

import os
import re

_IN_AN_UPLOAD = re.compile(r"/runtime_resources/working_dir_files/[^/]+/(.+)")


def within_upload(path: str | os.PathLike[str]) -> str | None:
    """Its place in the project, if it lies in such a copy."""
    found = _IN_AN_UPLOAD.search(os.fspath(path))
    return found[1] if found else None
