"""YAML as editors save it, read within fixed limits and without YAML 1.1's surprises (010 = 8, 1:30 = 90)."""

import codecs
import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from helm_rllib.config.values import COMMA_ADVICE, WrittenFloat
from helm_rllib.errors import UserError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000  # after aliases are expanded

_TAG = "tag:yaml.org,2002:"
_BOMS = [  # UTF-32 comes first, since its little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


@dataclass(frozen=True)
class Document:
    data: Any
    source: str
    lines: dict[str, int] = field(default_factory=dict)  # dotted key -> line number

    def where(self, key: str) -> str:
        return f"{self.source}, line {self.lines[key]}" if key in self.lines else self.source


class _Loader(yaml.SafeLoader):
    def construct_decimal_int(self, node: yaml.ScalarNode) -> int:
        return int(node.value.replace("_", ""))

    def construct_written_float(self, node: yaml.ScalarNode) -> float:
        number = WrittenFloat(node.value.replace("_", ""))
        number.text = node.value
        return number


class _Dumper(yaml.SafeDumper):
    """Quotes every text that `_Loader` would read as a number."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(_TAG + "int", re.compile(r"[-+]?\d[\d_]{0,99}$"), "-+0123456789")
    _side.add_implicit_resolver(
        _TAG + "float", re.compile(r"[-+]?(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d+)?$"), "-+.0123456789"
    )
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
    return read_text(_decode(raw), str(path))


def _decode(raw: bytes) -> str:
    """Bytes of another encoding become U+FFFD, which is harmless in a comment and refused in a value."""
    encoding = next((name for bom, name in _BOMS if raw.startswith(bom)), None)
    if encoding is None and b"\0" in raw[:2]:
        encoding = "utf-16-be" if raw[0] == 0 else "utf-16-le"
    return raw.decode(encoding or "utf-8-sig", errors="replace")


def read_text(text: str, source: str) -> Document:
    text = re.sub(r"[ \t]+$", "", text.replace("\r\n", "\n").replace("\r", "\n"), flags=re.MULTILINE)
    lines: dict[str, int] = {}
    try:
        _check_limits(text, source)
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return Document(None, source)
        _check_node(root, "", lines, source)
        return Document(loader.construct_document(root), source, lines)
    except yaml.MarkedYAMLError as error:
        raise UserError(_syntax_message(error, text, source)) from None
    except UserError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{source} is not YAML text ({str(error).splitlines()[0]}); save it as UTF-8") from None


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


def _check_limits(text: str, source: str) -> None:
    """Count values and depth on the event stream, before anything recursive or exponential is built."""
    anchored: dict[str | None, tuple[int, int]] = {}  # anchor -> (values, height)
    open_nodes: list[list[Any]] = []  # [anchor, values before it, deepest level within it]
    values = 0
    for event in yaml.parse(text, _Loader):
        depth = len(open_nodes)
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _, _ in open_nodes):
                raise UserError(f"{source}: the alias *{event.anchor} contains itself; write the value out")
            size, height = anchored.get(event.anchor, (1, 0))
            values, depth = values + size, depth + height
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([event.anchor, values, 0])
            values, depth = values + 1, depth + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, depth = open_nodes.pop()
            anchored[anchor] = (values - before, depth - len(open_nodes))
        if open_nodes:
            open_nodes[-1][2] = max(open_nodes[-1][2], depth)
        if depth > MAX_DEPTH:
            raise UserError(f"{source} nests deeper than the limit of {MAX_DEPTH} levels; flatten it")
        if values > MAX_VALUES:
            raise UserError(f"{source} has more than the limit of {MAX_VALUES} values, aliases expanded; shorten it")


def _check_node(node: yaml.Node, path: str, lines: dict[str, int], source: str) -> None:
    """Refuse what YAML would misread in silence, and note the line of each key."""
    where = f"{source}, line {node.start_mark.line + 1}"
    if isinstance(node, yaml.ScalarNode):
        if "\ufffd" in node.value:
            raise UserError(f"{where}: this text is not valid UTF-8; save the file as UTF-8")
        if node.style is None and "\xa0" in node.value:
            raise UserError(f"{where}: {node.value!r} has a no-break space; type an ordinary space")
        return
    children = node.value if isinstance(node, yaml.SequenceNode) else [part for pair in node.value for part in pair]
    _check_commas(node, children, where)
    if isinstance(node, yaml.SequenceNode):
        for child in children:
            _check_node(child, f"{path}[].", lines, source)
        return
    seen: dict[str, int] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise UserError(f"{source}, line {line}: a key must be plain text")
        _check_node(key, path, lines, source)
        if key.value in seen:
            raise UserError(
                f"{source}, line {line}: duplicate key {path}{key.value} (also on line {seen[key.value]}); keep one"
            )
        seen[key.value] = lines[path + key.value] = line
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
    return node.tag in (_TAG + "int", _TAG + "float")
