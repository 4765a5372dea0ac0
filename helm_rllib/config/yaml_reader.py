"""YAML as editors save it, read within fixed limits and without YAML 1.1's surprises (010 = 8, 1:30 = 90)."""

import itertools
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from helm_rllib.config.values import COMMA_ADVICE, DECIMAL, WrittenFloat
from helm_rllib.errors import UserError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000  # after aliases are expanded
MAX_CHARACTERS = 4_000_000  # likewise
MAX_DIGITS = 1000

_TAG = "tag:yaml.org,2002:"
_TAB_BEFORE_A_COMMENT = re.compile(r"\t[ \t]*(?=#)")


@dataclass(frozen=True)
class Document:
    data: Any
    source: str
    lines: dict[str, int] = field(default_factory=dict)  # dotted key -> line number

    def where(self, key: str) -> str:
        return f"{self.source}, line {self.lines[key]}" if key in self.lines else self.source


class _Loader(yaml.SafeLoader):
    def scan_to_next_token(self) -> None:
        """YAML allows a tab before a comment, and PyYAML 6 does not."""
        super().scan_to_next_token()
        while blanks := _TAB_BEFORE_A_COMMENT.match(self.buffer, self.pointer):
            self.forward(len(blanks[0]))
            super().scan_to_next_token()

    def construct_decimal_int(self, node: yaml.ScalarNode) -> int:
        return int(str(self.construct_scalar(node)).replace("_", ""))

    def construct_written_float(self, node: yaml.ScalarNode) -> float:
        number = WrittenFloat(self.construct_yaml_float(node))
        number.text = node.value
        return number

    def construct_tuple(self, node: yaml.SequenceNode) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node, deep=True))


class _Dumper(yaml.SafeDumper):
    """Quotes every text that `_Loader` would read as a number."""

    def represent_tuple(self, items: tuple[Any, ...]) -> yaml.Node:
        return self.represent_sequence(_TAG + "python/tuple", items, flow_style=True)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(_TAG + "int", re.compile(r"[-+]?\d[\d_]{0,99}$"), "-+0123456789")
    _side.add_implicit_resolver(_TAG + "float", re.compile(rf"[-+]?{DECIMAL}([eE][-+]?\d+)?$"), "-+.0123456789")
_Loader.add_implicit_resolver(_TAG + "float", re.compile(r"[-+]?\.(inf|Inf|INF)$|\.(nan|NaN|NAN)$"), "-+.")
_Dumper.add_representer(tuple, _Dumper.represent_tuple)
_Loader.add_constructor(_TAG + "python/tuple", _Loader.construct_tuple)
_Loader.add_constructor(_TAG + "int", _Loader.construct_decimal_int)
_Loader.add_constructor(_TAG + "float", _Loader.construct_written_float)


def to_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=False)


def read_file(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 1024} KiB; is it the right file?")
    # YAML and JSON share their rule for encodings. A byte of another is harmless in a comment, and refused in a value.
    return read_text(raw.decode(json.detect_encoding(raw), errors="replace"), str(path))


def read_text(text: str, source: str) -> Document:
    text = "\n".join(line.rstrip(" \t") for line in re.split(r"\r\n?|\n", text))  # PyYAML refuses a trailing tab
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return Document(None, source)
        _check_size(root, source)
        lines: dict[str, int] = {}
        _check_node(root, "", lines, source)
        return Document(loader.construct_document(root), source, lines)
    except RecursionError:
        raise _too_deep(source) from None
    except yaml.MarkedYAMLError as error:
        raise UserError(_syntax_message(error, text, source)) from None
    except yaml.YAMLError as error:
        raise UserError(f"{source} is not YAML text ({str(error).splitlines()[0]}); save it as UTF-8") from None
    except UserError:
        raise
    except (ValueError, LookupError, AttributeError) as error:
        raise UserError(f"{source} has a value that does not fit its !!tag ({error!r:.80}); remove the tag") from None


def _syntax_message(error: yaml.MarkedYAMLError, text: str, source: str) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    if "\t" in line:
        return f"{source}, line {number + 1}: YAML does not allow a tab here; use spaces"
    for near, content in list(enumerate(text.split("\n"), start=1))[max(0, number - 1) : number + 1]:
        if "\xa0" in content:
            return f"{source}, line {near}: there is a no-break space; type an ordinary space"
    problem = ", ".join(part for part in (error.context, error.problem) if part)
    return f"{source}, line {number + 1}: {problem}; check the indentation, colons and brackets near {line[:60]!r}"


def _too_deep(source: str) -> UserError:
    return UserError(f"{source} nests deeper than the limit of {MAX_DEPTH} levels, or contains itself; flatten it")


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [part for pair in node.value for part in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _check_size(root: yaml.Node, source: str) -> None:
    """The parser shares an alias's node, and all that reads the data would expand it."""
    waiting = [(root, 1)]
    characters = 0
    for node, depth in waiting:  # the list grows
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        elif depth > MAX_DEPTH:
            raise _too_deep(source)
        waiting += [(child, depth + 1) for child in _children(node)]
        if len(waiting) > MAX_VALUES or characters > MAX_CHARACTERS:
            raise UserError(
                f"{source} has more than the limit of {MAX_VALUES} values or {MAX_CHARACTERS:,} characters, aliases "
                "expanded; shorten it"
            )


def _check_node(node: yaml.Node, path: str, lines: dict[str, int], source: str) -> None:
    """Refuse what YAML would misread in silence, and note the line of each key."""
    where = f"{source}, line {node.start_mark.line + 1}"
    if isinstance(node, yaml.ScalarNode):
        if "\ufffd" in node.value:
            raise UserError(f"{where}: this text is not valid UTF-8; save the file as UTF-8")
        if node.style is None and "\xa0" in node.value:
            raise UserError(f"{where}: {node.value!r} has a no-break space; type an ordinary space")
        if _is_number(node) and len(node.value) > MAX_DIGITS:
            raise UserError(f"{where}: a number has more than the limit of {MAX_DIGITS} digits; shorten it")
        return
    children = _children(node)
    _check_commas(node, children, where)
    if isinstance(node, yaml.SequenceNode):
        for child in children:
            _check_node(child, f"{path}[].", lines, source)
        return
    seen: dict[tuple[str, str], int] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise UserError(f"{source}, line {line}: a key must be plain text")
        _check_node(key, path, lines, source)
        if earlier := seen.get((key.tag, key.value)):
            raise UserError(
                f"{source}, line {line}: duplicate key {path}{key.value} (also on line {earlier}); keep one"
            )
        seen[key.tag, key.value] = lines[path + key.value] = line
        _check_node(value, path if key.value == "<<" else f"{path}{key.value}.", lines, source)


def _check_commas(node: yaml.Node, children: list[yaml.Node], where: str) -> None:
    """In brackets a comma separates: {gamma: 0,99} reads as two entries, and [0,5, 0,9] as four."""
    gaps = [(a, b) for a, b in itertools.pairwise(children) if _is_number(a) and _is_number(b)]
    tight = [(a, b) for a, b in gaps if b.start_mark.index - a.end_mark.index == 1]
    if isinstance(node, yaml.SequenceNode):
        leading_zero = any(re.match(r"0\d", b.value) for _, b in tight)
        suspect = len(tight) < len(gaps) or leading_zero
    else:
        suspect = True
    if tight and suspect:
        raise UserError(f"{where}: {tight[0][0].value},{tight[0][1].value} has a comma; {COMMA_ADVICE}")


def _is_number(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.tag in (_TAG + "int", _TAG + "float")
