"""A probe's result as text and as a figure."""

import io
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from helm_rllib.analysis.probe import COLLAPSED, SEARCHED
from helm_rllib.analysis.probe_frames import ProbeFrames
from helm_rllib.frozen.sources import labelled
from helm_rllib.storage.files import AGAIN, write_atomically
from helm_rllib.tables import cell, table


def _name(row: dict[str, Any]) -> str:
    beta = row["inverse_temperature"]
    return row["method"] + ("" if beta is None else f", beta {beta:g}")


def _models(result: dict[str, Any]) -> str:
    return ", ".join(
        f"{role.replace('_', ' ')} {cell(labelled(name))}" for role, name in result["models"].items() if name
    )


def verdict(result: dict[str, Any]) -> str:
    collapsed = result["collapsed_at"]
    searched = ", ".join(map(str, SEARCHED))
    finding = f"does not collapse: in most draws the cosine is below {COLLAPSED}"
    if collapsed:
        finding = (
            f"collapses: in most draws the cosine is at least {COLLAPSED} at beta {', '.join(map(str, collapsed))}"
        )
    return f"FrozenHopfield {finding} (the memory paper searches {searched})."


def probe_text(result: dict[str, Any], frames: ProbeFrames) -> str:
    cosines = [
        (_name(row), "{mean:.4f} +- {std:.4f}".format(**row["cosine"]), f"{row['collapsed_draws']:.0%}")
        for row in result["cosines"]
    ]
    curve = [
        (f"{row['inverse_temperature']:g}", "{mean:.3g} +- {std:.2g}".format(**row)) for row in result["hellinger"]
    ]
    return "\n".join([
        f"{' against '.join(map(cell, frames.names))}: {result['pixels_that_differ']:.1%} of the pixels differ",
        f"Models: {_models(result)}",
        f"Statistics: {frames.reference_name}",
        f"Mean +- deviation over {result['draws']} draws of each random map",
        "",
        *table([("method", "cosine of the model's inputs", f"draws at {COLLAPSED} or more"), *cosines]),
        "",
        *table([("beta", "Hellinger distance of helm's two distributions over tokens"), *curve]),
        "",
        verdict(result),
        f"Their nearest token is the same in {result['same_nearest_token']:.0%} of the draws, whatever beta.",
    ])  # fmt: skip


def save_figure(result: dict[str, Any], frames: ProbeFrames, path: Path) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    axes = figure.subplot_mosaic("acd;bcd", width_ratios=[1, 2.6, 2.6])
    for place, frame, name in zip("ab", frames.pair, frames.names, strict=True):
        axes[place].imshow(frame, interpolation="nearest")
        axes[place].set_title(cell(name)[:20], parse_math=False)
        axes[place].set_axis_off()

    betas, mean, std = (
        np.array([row[key] for row in result["hellinger"]]) for key in ("inverse_temperature", "mean", "std")
    )
    axes["c"].axvspan(min(SEARCHED), max(SEARCHED), color="0.92", label="the paper's search")
    axes["c"].plot(betas, mean, marker="o", markersize=3, label="mean")
    axes["c"].fill_between(betas, (mean - std).clip(0), (mean + std).clip(max=1), alpha=0.2, label="deviation")
    axes["c"].set(
        xscale="log", ylim=(0, 1), xlabel="inverse temperature", ylabel="Hellinger distance", title="FrozenHopfield"
    )
    axes["c"].legend(loc="upper left", frameon=False)

    rows = result["cosines"][::-1]
    gaps = [max(1 - row["cosine"]["mean"], 1e-9) for row in rows]
    axes["d"].plot(gaps, [_name(row) for row in rows], "o")
    axes["d"].axvline(1 - COLLAPSED, color="0.4", linestyle="--", linewidth=1)
    axes["d"].set(
        xscale="log", xlabel="1 - mean cosine (left of the line: collapsed)", title="The language model's inputs"
    )
    axes["d"].grid(axis="y", color="0.9")
    figure.suptitle(textwrap.fill(_models(result), 130), fontsize="medium", parse_math=False)
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=110)
    write_atomically(path, content.getvalue(), AGAIN)
