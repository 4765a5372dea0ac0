"""Plain tables for a terminal."""

import json
from collections.abc import Sequence
from typing import Any


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def cell(value: Any) -> str:
    """Text stays on its line, and cannot steer a terminal."""
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)
