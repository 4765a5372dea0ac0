"""Writes keys.md from the schema and its fields' docstrings: python docs/keys.py"""

import ast
import functools
import inspect
import itertools
import json
import typing
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from helm_rllib.config.fields import Section
from helm_rllib.config.grids import SweepFile
from helm_rllib.config.schema import Experiment
from helm_rllib.config.variants import OPEN_SECTIONS, VARIANTS

_HEAD = """# Every key

`python docs/keys.py` writes this page from the schema. A packaged experiment may differ from these defaults;
`helm-rllib show NAME` prints all its values. A key that the chosen method lacks is an error."""
_LIMITS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_PAGES = {"algorithm": "algorithms", "memory": "memory", "exploration": "exploration"}


@functools.cache
def _docstrings(section: type) -> dict[str, str]:
    [definition] = ast.parse(inspect.getsource(section)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(after.value).split())
        for field, after in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _meaning(section: type[Section], name: str) -> str:
    for kind in section.__mro__[: section.__mro__.index(Section)]:
        if name in _docstrings(kind):
            return _docstrings(kind)[name]
    raise SystemExit(f"{section.__name__}.{name} has no docstring; write one under the field")


def _rules(part: Any) -> Iterator[str]:
    """The limits and choices anywhere in a field's type."""
    if isinstance(part, FieldInfo):
        inner = [part.annotation, *part.metadata]
    else:
        inner = list(typing.get_args(part))
        yield from (f"{words} {getattr(part, key):,}" for key, words in _LIMITS.items() if hasattr(part, key))
        yield from (f"`{x}`" for x in getattr(getattr(part, "func", None), "keywords", {}).get("choices", ()))
    yield from itertools.chain.from_iterable(map(_rules, inner))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, str):
        return f"`{value}`"
    return "unset" if value is None else f"{value:,}" if type(value) is int else json.dumps(value).removesuffix(".0")


def fields_of(section: type[Section], prefix: str) -> Iterator[tuple[str, type[Section], str]]:
    for name, field in section.model_fields.items():
        if section is Experiment and name in VARIANTS:
            continue
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from fields_of(field.annotation, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", section, name


def _scope(names: list[str], every: list[str]) -> str:
    others = [name for name in every if name not in names]
    if not others:
        return ""
    return f" for all but {', '.join(others)}" if 2 * len(others) < len(names) else f" for {', '.join(names)}"


def _table(variants: Mapping[str, type[Section]], prefix: str = "", selector: str = "") -> str:
    rows: dict[tuple[str, str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for variant, kind in variants.items():
        for key, section, name in fields_of(kind, prefix):
            if name != selector:
                field = section.model_fields[name]
                rows[key, ", ".join(_rules(field)), _meaning(section, name)][_default(field)].append(f"`{variant}`")
    lines, order = ["| Key | Default | Values | Meaning |", "|---|---|---|---|"], [key for key, *_ in rows]
    for (key, rules, meaning), defaults in sorted(rows.items(), key=lambda row: order.index(row[0][0])):
        shown = (default + _scope(names, [f"`{name}`" for name in variants]) for default, names in defaults.items())
        lines.append(f"| `{key}` | {'; '.join(shown)} | {rules} | {meaning} |")
    return "\n".join(lines)


def page() -> str:
    parts = [_HEAD, "## An experiment", _table({"": Experiment})]
    for section, (selector, variants) in VARIANTS.items():
        default, *others = (f"`{name}`" for name in variants)
        others += ["or [a class of your own](extending.md)"] * (section in OPEN_SECTIONS)
        choices = f"[`{section}.{selector}`]({_PAGES[section]}.md) is {default} by default, or {', '.join(others)}."
        parts += [f"## {section}", choices, _table(variants, f"{section}.", selector)]
    return "\n\n".join([*parts, "## A sweep", _table({"": SweepFile})]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
