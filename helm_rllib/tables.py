"""Plain tables, for a terminal and as CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def cell(value: Any) -> str:
    """Text stays on its line, and cannot steer a terminal."""
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)


def csv_bytes(head: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    file = io.StringIO()
    writer = csv.writer(file)
    for line in (head, *([row[name] for name in head] for row in rows)):
        writer.writerow(f"'{x}" if isinstance(x, str) and re.match(r"\s*[=+\-@]|[\t\r\n]", x) else x for x in line)
    return file.getvalue().encode(errors="backslashreplace")


def number_text(x: float) -> str:
    """With at least three significant digits."""
    return f"{x:#.3g}" if 0 < abs(x) < 0.1 else f"{x:.3f}" if abs(x) < 10 else f"{x:,.1f}"
