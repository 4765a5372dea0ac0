import json
from pathlib import Path
from typing import Annotated

import typer

from helm_rllib.cli.options import JsonOption, SetOption, experiment_from, path_option, stdout_to_stderr, user_path
from helm_rllib.errors import UserError


def probe(
    experiment: Annotated[str, typer.Argument(help="Whose models to probe; the paper's is p1-memory.")] = "quickstart",
    assignments: SetOption = None,
    images: Annotated[
        tuple[Path, Path] | None, typer.Option(help="Two images. By default the key and the ball of the Memory task.")
    ] = None,
    draws: Annotated[int, typer.Option(min=1, max=10_000, help="Of each random map. The paper has 1000.")] = 32,
    out: Annotated[Path, path_option("The plot, as .png, .pdf or .svg.")] = Path("probe.png"),
    as_json: JsonOption = False,
) -> None:
    """See whether each memory can tell two observations apart, before any training."""
    images = images and (user_path(str(images[0])), user_path(str(images[1])))
    resolved = experiment_from(experiment, assignments)
    with stdout_to_stderr():
        from helm_rllib.analysis.pictures import check_figure_path

        check_figure_path(out)
        if images and out.exists() and any(image.exists() and out.samefile(image) for image in images):
            raise UserError(f"the plot would replace the image {out}; choose another --out")
        from helm_rllib.analysis import probe, probe_frames, probe_output

        frames = probe_frames.probe_frames(resolved, images)
        result = probe.probe(resolved, frames.pair, frames.reference, draws)
        probe_output.save_figure(result, frames, out)
    if as_json:
        print(json.dumps({**result, "images": frames.names, "statistics": frames.reference_name, "plot": str(out)}))
    else:
        print(f"{probe_output.probe_text(result, frames)}\nPlot: {out}")
