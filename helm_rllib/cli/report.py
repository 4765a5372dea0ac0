import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from helm_rllib.cli.options import JsonOption, stdout_to_stderr
from helm_rllib.errors import UserError
from helm_rllib.storage.checkpoints import list_checkpoints
from helm_rllib.storage.provenance import made_from
from helm_rllib.storage.run_folder import RunFolder, locked
from helm_rllib.tables import cell

if TYPE_CHECKING:
    from helm_rllib.analysis.report.runs import Run


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs, sweeps, or folders that hold them.")],
    out: Annotated[Path, typer.Option(help="The folder for the page, the figures and the tables.")] = Path("report"),
    metric: Annotated[str | None, typer.Option(help="Any key of metrics.jsonl. By default the task's own.")] = None,
    threshold: Annotated[float, typer.Option(help="The success rate to count the env steps to.")] = 0.9,
    evaluate: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Score each run on N fresh episodes, and keep that in its folder."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="NAME=TEXT", help="Rename a group, a part of its name, a task or a folder."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare runs over their seeds, as a page, figures, a CSV file and a LaTeX table."""
    if not 0 < threshold <= 1:
        raise UserError(f"--threshold is {threshold:g}, but it must be a share above 0 and at most 1, such as 0.9")
    out = out.expanduser()
    from helm_rllib.analysis.report import exports, files, findings, runs, text

    files.check_out(out)
    result = findings.findings_of(runs.find_runs(folders), metric, threshold, labels or [])  # checks the options
    if evaluate:
        _evaluate([run for run in result.runs if run.status == "finished"], evaluate)
        result = findings.findings_of(runs.find_runs(folders), metric, threshold, labels or [])
    written = files.write_report(result, out)
    if as_json:
        print(json.dumps({**exports.as_json(result), "files": list(map(str, written))}))
    else:
        print(f"{text.terminal_text(result)}\nReport: {cell(str(written[0]))}")


def _evaluate(runs: "list[Run]", episodes: int) -> None:
    kept = {run: run.evaluation or {} for run in runs}
    due = [run for run in runs if kept[run].get("episodes") != episodes or not _can_vouch_for(run, kept[run])]
    for number, run in enumerate(due, start=1):
        print(f"evaluating {number} of {len(due)}: {cell(run.name)}", file=sys.stderr)
        folder = RunFolder(Path(run.name).absolute())
        with stdout_to_stderr(), locked(folder.path):
            from helm_rllib.agent import acting, evaluation

            trained = acting.TrainedRun(folder.path)
            origin = made_from(trained.spec.experiment, list_checkpoints(folder.checkpoints)[-1])
            summary = evaluation.evaluate(trained, episodes, run.seed or 0).summary
            folder.keep_evaluation(summary | {"status": trained.status, "made_from": origin})


def _can_vouch_for(run: "Run", evaluation: dict[str, Any]) -> bool:
    """One of format 1 does not say what it was made from. Without checkpoints it is all that there is."""
    return "made_from" in evaluation or not list_checkpoints(Path(run.name, "checkpoints"))
