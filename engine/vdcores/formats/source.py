"""YAML and JSON files as plain data, within limits, with a way back from a place in the data to its line."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from vdcores.errors import InputError
from vdcores.validation import Place, PlacedError

MAX_FILE_BYTES = 16 << 20
MAX_YAML_BYTES = 256 << 10  # YAML is a hundred times slower to parse than JSON
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with every alias expanded

_TOO_DEEP = f"nested more than {MAX_DEPTH} deep, or an alias contains itself; flatten it"


@dataclass(frozen=True)
class Source:
    name: str
    data: dict[str, Any]
    root: Node | None = None  # of YAML, whose nodes know their lines

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_bytes(path), str(path))

    @classmethod
    def parse(cls, content: bytes, name: str) -> Self:
        """JSON if the name ends in .json, else YAML."""
        is_json = name.lower().endswith(".json")
        if len(content) > (limit := MAX_FILE_BYTES if is_json else MAX_YAML_BYTES):
            raise InputError(f"{name}: larger than the limit of {limit >> 10} KB; use `repeat` to shorten it")
        text = as_text(content, name)
        with _syntax_errors(name):
            data, root = (_parse_json(text), None) if is_json else _parse_yaml(text)
        if not isinstance(data, dict):
            raise InputError(f"{name}: should hold keys with values, as a scenario or a config.json does")
        return cls(name, data, root)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Names this file, and the line if it is known, in the input errors raised inside."""
        try:
            yield
        except InputError as error:
            line = self._line(error.place) if isinstance(error, PlacedError) else None
            raise InputError(f"{self.name}{f', line {line}' if line else ''}: {error}") from None

    def _line(self, place: Place) -> int | None:
        node, line = self.root, None
        for part in place:
            if isinstance(node, SequenceNode) and isinstance(part, int):
                marked = node = node.value[part]
            elif isinstance(node, MappingNode) and (found := [p for p in node.value if p[0].value == part]):
                marked, node = found[-1]
            else:
                break
            line = marked.start_mark.line + 1
        return line


def read_json(path: Path) -> dict[str, Any]:
    return Source.read(path).data


def read_bytes(path: Path) -> bytes:
    """Stops just past the limit, so that a huge file is refused without being read."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def as_text(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


@contextmanager
def _syntax_errors(name: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{name}, line {line}: not valid YAML: {problem}") from None
    except RecursionError:
        raise InputError(f"{name}: {_TOO_DEEP}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        # The parsers let these through from odd scalars, such as the date 2025-13-45.
        raise InputError(f"{name}: holds a value that cannot be read: {error}") from None


def _parse_json(text: str) -> object:
    data = json.loads(text, object_pairs_hook=_without_duplicates)
    _check_size(data)
    return data


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(mapping := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"duplicate key '{key}'; keep one")
    return mapping


def _parse_yaml(text: str) -> tuple[object, Node | None]:
    yaml = YAML(typ="safe", pure=True)
    if (root := yaml.compose(text)) is None:
        return None, None
    _check_size(root)  # before construction, which is where merge keys multiply
    return yaml.constructor.construct_document(root), root


def _check_size(root: object) -> None:
    level, count = [root], 1
    for _ in range(MAX_DEPTH):
        below: list[object] = []
        for value in level:
            below += _children(value)
            if count + len(below) > MAX_VALUES:
                raise InputError(f"holds more than {MAX_VALUES:,} values, aliases expanded; make it smaller")
        level, count = below, count + len(below)
    if level:
        raise InputError(_TOO_DEEP)


def _children(value: object) -> Iterable[object]:
    match value:
        case MappingNode():
            return (node for pair in value.value for node in pair)
        case SequenceNode():
            return value.value
        case dict():
            return value.values()
        case list():
            return value
    return ()
