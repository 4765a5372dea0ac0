"""A progress bar on a terminal, and plain lines in a pipe."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from helm_rllib.storage.run_folder import Row

_LINE_SECONDS = 10.0
_SPEED_ROWS = 10


def say(text: str) -> None:
    """Print, and train on if the reader of a pipe has left."""
    with contextlib.suppress(BrokenPipeError):
        print(text, flush=True)


def scores_text(row: Row, prefix: str = "") -> str:
    rate, task_return = row[f"{prefix}success_rate"], row[f"{prefix}task_return"]
    parts = [f"return {'-' if task_return is None else format(task_return, '.3g')}"]
    if row.get(f"{prefix}has_success") is not False:
        guessed = " (guessed)" if row.get(f"{prefix}success_is_guessed") else ""
        parts.insert(0, "success -" if rate is None else f"success {rate:.0%}{guessed}")
    if f"{prefix}coverage" in row:
        parts.append(f"coverage {row[f'{prefix}coverage']:.1f}")
    return "  ".join(parts)


def progress_text(row: Row, total: int) -> str:
    return f"{row['env_steps']:,}/{total:,} steps  {scores_text(row)}"


def status_line(rows: deque[Row], total: int) -> str:
    """Steps, speed, success and time left; the speed is between the given rows, so start-up does not count."""
    first, last = rows[0], rows[-1]
    if len(rows) == 1:
        return progress_text(last, total)
    speed = (last["env_steps"] - first["env_steps"]) / max(1e-3, last["seconds"] - first["seconds"])
    left = timedelta(seconds=round(max(0, total - last["env_steps"]) / speed))
    return f"{progress_text(last, total)}  {speed:,.0f} steps/s  {left} left"


@contextlib.contextmanager
def progress_display(total: int) -> Iterator[Callable[[Row], None]]:
    rows: deque[Row] = deque(maxlen=_SPEED_ROWS)
    printed = -_LINE_SECONDS
    columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=Console(), refresh_per_second=1, expand=True, disable=not sys.stdout.isatty())
    task = bar.add_task("", total=total)

    def show(row: Row) -> None:
        nonlocal printed
        rows.append(row)
        if "evaluation/episodes" in row:
            say(f"evaluation at {row['env_steps']:,} steps: {scores_text(row, 'evaluation/')}")
        if not bar.disable:
            bar.start()
            bar.update(task, completed=row["env_steps"], description=status_line(rows, total))
        elif time.monotonic() - printed >= _LINE_SECONDS or row["env_steps"] >= total:
            printed = time.monotonic()
            say(status_line(rows, total))

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
