"""Ops that models spell out in several nodes, and the engine has as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from vdcores.torch_backend.nodes import is_in_place, name_of, value

# A pattern is (op, *arguments), a list of patterns, a name in capitals that takes anything, or a literal.
_WIDE = ("cast", "X")
_SCALED = [
    ("mul", _WIDE, ("rsqrt", ("add", ("mean", square, -1, True), "EPS")))
    for square in (("pow", _WIDE, 2), ("mul", _WIDE, _WIDE))
]
_TURNED = ("cat", [("neg", ("getitem", "X", "HIGH")), ("getitem", "X", "LOW")], -1)
PATTERNS: list[tuple[str, Any]] = [
    *(("rms_norm", ("mul", "WEIGHT", ("cast", scaled))) for scaled in _SCALED),
    *(("rms_norm", ("cast", ("mul", "WEIGHT", scaled))) for scaled in _SCALED),
    ("rope", ("add", ("mul", "X", "COS"), ("mul", _TURNED, "SIN"))),
    ("silu_mul", ("mul", ("silu", "GATE"), "UP")),
]

Found = tuple[dict[str, Any], frozenset[Node]]  # what the names took, and the nodes that were matched


@dataclass(frozen=True)
class Fused:
    op: str
    operands: dict[str, Any]
    inner: frozenset[Node]


def fused(root: Node) -> Fused | None:
    """The pattern that ends in `root`, if nothing else uses its inner nodes."""
    for op, pattern in PATTERNS:
        for operands, nodes in _match(pattern, root, ({}, frozenset())):
            inner = nodes - {root}
            private = all(nodes.issuperset(node.users) for node in inner)
            if private and inner.isdisjoint(x for x in operands.values() if isinstance(x, Node)):
                return Fused(op, {name.lower(): operand for name, operand in operands.items()}, inner)
    return None


def _match(pattern: Any, item: Any, found: Found) -> Iterator[Found]:
    operands, nodes = found
    if isinstance(pattern, str):
        if operands.get(pattern, item) is item:
            yield operands | {pattern: item}, nodes
    elif isinstance(pattern, list):
        if isinstance(item, list | tuple):
            yield from _match_each(pattern, item, found)
    elif not isinstance(pattern, tuple):
        if item == pattern and isinstance(item, bool) == isinstance(pattern, bool):
            yield found
    elif isinstance(item, Node) and name_of(item) == pattern[0] and _is_plain(item):
        arguments = [*item.args, *(x for key, x in item.kwargs.items() if key != "inplace")]
        arguments = arguments[:1] if pattern[0] == "cast" else arguments
        for order in [arguments, *[arguments[::-1]] * (pattern[0] in ("add", "mul"))]:
            yield from _match_each(pattern[1:], order, (operands, nodes | {item}))


def _match_each(patterns: Sequence[Any], items: Sequence[Any], found: Found) -> Iterator[Found]:
    if len(patterns) != len(items):
        return
    if not patterns:
        yield found
        return
    for first in _match(patterns[0], items[0], found):
        yield from _match_each(patterns[1:], items[1:], first)


def _is_plain(node: Node) -> bool:
    return getattr(value(node), "dtype", None) in (torch.bfloat16, torch.float32) and not is_in_place(node)
