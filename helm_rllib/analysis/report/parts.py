"""Which parts of an experiment are shown to matter, by those of its controls that a table has."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from helm_rllib.analysis import statistics
from helm_rllib.analysis.report.groups import NO_PART_OF_IT
from helm_rllib.analysis.report.runs import Run
from helm_rllib.analysis.statistics import LEVEL, MIN_SEEDS, Estimate
from helm_rllib.config.controls import Control, controls_of
from helm_rllib.config.idle_keys import without_unused
from helm_rllib.config.schema import Experiment
from helm_rllib.config.validation import validate_experiment
from helm_rllib.config.values import canonical
from helm_rllib.errors import UserError
from helm_rllib.tables import number_text


class Scored(Protocol):
    label: str
    runs: list[Run]
    scores: list[np.ndarray]
    seeds: int
    iqm: Estimate
    models: list[str]


def part_notes(rows: Sequence[Scored], higher_is_better: bool) -> list[str]:
    """For the rows of one task. Controls are known by their settings, so they need not come from one sweep."""
    unedited = [row for row in rows if not any(run.edited or run.edited_since for run in row.runs)]
    by_settings = {_identity(_experiment(row)): row for row in unedited}
    found = {row.label: list(_controls_among(row, by_settings)) for row in unedited}
    controls = {other.label for pairs in found.values() for _, other in pairs}
    subjects = [row for row in unedited if found[row.label] and row.label not in controls]
    return [note for row in subjects for note in _notes(row, found[row.label], higher_is_better)]


def _experiment(row: Scored) -> Experiment:
    experiment = row.runs[0].experiment
    assert experiment
    return experiment


def _identity(experiment: Experiment) -> str:
    return canonical(without_unused(experiment, imports=False)[0].model_dump(exclude=NO_PART_OF_IT))


def _controls_among(row: Scored, by_settings: dict[str, Scored]) -> Iterator[tuple[Control, Scored]]:
    for control in controls_of(_experiment(row)):
        with contextlib.suppress(UserError):  # then nobody can have run it
            other = by_settings.get(_identity(validate_experiment(control.data, str, imports=False)))
            # Without an image, the encoders that an experiment names are not loaded.
            if other and not (control.has_random_weights and other.models == row.models):
                yield control, other


def _notes(row: Scored, pairs: Sequence[tuple[Control, Scored]], higher_is_better: bool) -> Iterator[str]:
    tests = [statistics.rank_sum(row.scores, other.scores) for _, other in pairs]
    corrected = statistics.holm([test.p for test in tests], len(tests))
    yield f"{row.label} scores {number_text(row.iqm.value)}. By its controls, with p corrected for these alone:"
    for (control, other), test, p in zip(pairs, tests, corrected, strict=True):
        if min(row.seeds, other.seeds) < MIN_SEEDS or (p > LEVEL and test.least_p * len(tests) > LEVEL):
            verdict = f"There are too few seeds to say whether {control.part} matters"
        elif p > LEVEL:
            verdict = f"{control.part.capitalize()} is not shown to matter"
        elif not higher_is_better:  # nobody has said which way is better
            change = "lower" if test.p_less < test.p_greater else "raise"
            verdict = f"{control.part.capitalize()} is shown to {change} the score"
        elif test.p_less < test.p_greater:
            verdict = f"{control.part.capitalize()} is shown to do harm"
        else:
            verdict = f"{control.part.capitalize()} is shown to matter"
        yield f"{verdict}: the control '{control.name}' scores {number_text(other.iqm.value)} (p = {p:.2g})."
