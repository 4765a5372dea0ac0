import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from helm_rllib.cli.options import DeviceOption, RunArgument, stdout_to_stderr
from helm_rllib.errors import UserError
from helm_rllib.storage.files import AGAIN, write_atomically
from helm_rllib.storage.run_folder import RunFolder
from helm_rllib.tables import cell

if TYPE_CHECKING:
    from helm_rllib.agent.acting import TrainedRun

_MAX_STEPS = 1000


def inspect(
    run: RunArgument,
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("inspect.html"),
    seed: Annotated[int, typer.Option(min=0, help="The episode is the first that evaluate plays with it.")] = 0,
    wipe_at: Annotated[
        int | None, typer.Option(min=1, metavar="STEP", help="Also wipe the memory there, and let the agent play on.")
    ] = None,
    max_steps: Annotated[int, typer.Option(min=1, help="A longer episode is cut short.")] = _MAX_STEPS,
    device: DeviceOption = "auto",
) -> None:
    """Show what an agent remembered and found new in one episode, as a page."""
    from helm_rllib.analysis import page

    RunFolder(run).record()
    if (out := out.expanduser()).suffix.lower() != ".html":
        raise UserError(f"--out {out} must be a file that ends in .html")
    if os.path.lexists(out) and not page.is_our_page(out):
        raise UserError(f"{out} exists, and is no page of ours; choose another --out")
    page.check_writable(out.parent)
    with stdout_to_stderr():
        from helm_rllib.agent.acting import TrainedRun

        trained = TrainedRun(run, device)
    write_page(trained, str(run), out, seed, max_steps, wipe_at)


def write_page(
    run: "TrainedRun", name: str, out: Path, seed: int = 0, max_steps: int = _MAX_STEPS, wipe_at: int | None = None
) -> None:
    with stdout_to_stderr():
        from helm_rllib.analysis import page
        from helm_rllib.analysis.inspector.content import content_of

        data = content_of(run, seed, max_steps, wipe_at)
    page.make_folder(out.parent)
    write_atomically(out, page.render("inspect.html", name=cell(name), data=data), AGAIN)
    print(f"The episode: {data['ending']}.")
    if wipe_at:
        print(f"Wiped at step {wipe_at}: {data['playedOn']['ending']}.")
    print(f"Page: {cell(str(out))}")
