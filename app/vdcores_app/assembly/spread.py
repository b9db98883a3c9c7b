"""Repeating micro-ops across SMs. Real ones share out their work; synthetic ones are copied."""

from collections.abc import Collection
from copy import deepcopy
from itertools import pairwise

import networkx as nx

from vdcores.errors import InputError
from vdcores.graph.micro_op_builder import ALIGNMENT, COMPUTES, MAX_REAL
from vdcores_app.assembly.edits import edit, replace_waits
from vdcores_app.assembly.items import SYNTHETIC, Document, Item, items, ops


@edit
def repeat_across_sms(document: Document, ids: Collection[str], count: int) -> None:
    """Copy n is pinned to SM n, and makes the nth share of the columns that its task stores."""
    nodes = {op.name: op for op in ops(document)}
    operators = _operators(nodes, ids)
    if not operators:
        raise InputError("choose the micro-ops to repeat")
    if len(operators) * count > MAX_REAL:
        raise InputError(f"that would make over {MAX_REAL:,} micro-ops; repeat fewer, or on fewer SMs")
    chosen = [node for node in nodes.values() if node.name in operators]
    shares = {node.name: _shares(document, node, count) for node in _divided(chosen, nodes)}
    names = {node.name: [f"{node.name}.{sm}" for sm in range(count)] for node in chosen}
    if taken := nodes.keys() & {name for copies in names.values() for name in copies}:
        raise InputError(f"the name '{min(taken)}' is taken; rename that micro-op first")
    copies = [
        _copy(node, sm, names, nodes) | {"op": operators[node.name]} | shares.get(node.name, [{}] * count)[sm]
        for sm in range(count)
        for node in chosen
    ]
    others = [node.fields for node in nodes.values() if node.name not in names]
    document["micro_ops"]["nodes"] = others + copies
    replace_waits(document, names)
    if document.get("settings", {}).get("sms"):
        document["settings"]["sms"] = max(document["settings"]["sms"], count)


def _operators(nodes: dict[str, Item], ids: Collection[str]) -> dict[str, str]:
    """Every micro-op of the tasks that `ids` belong to, and the operator that its copies will share."""
    values = nx.Graph()
    values.add_nodes_from(nodes)
    values.add_edges_from(
        (name, node.name) for node in nodes.values() for name in node.inputs if name in nodes
    )
    operators: dict[str, str] = {}
    for members in (task for task in nx.connected_components(values) if not task.isdisjoint(ids)):
        task = [node for node in nodes.values() if node.name in members]
        main = [node for node in task if node.type in COMPUTES] or task
        operators |= {node.name: node.fields.get("op") or main[-1].name for node in task}
    return operators


def _divided(chosen: list[Item], nodes: dict[str, Item]) -> list[Item]:
    """The loads and stores that take a share. Everything behind a linear's x is needed whole on each SM."""
    divided = {node.name: True for node in chosen if node.type == "store"}
    for node in reversed(chosen):
        is_divided = divided.setdefault(node.name, False)
        if is_divided and node.type == "rms_norm":
            raise InputError(f"'{node.name}' needs whole rows, so SMs cannot share its result by columns")
        for number, name in enumerate(node.inputs):
            needed = is_divided and not (node.type == "linear" and number == 0)
            if name not in nodes:
                raise InputError(f"'{node.name}' takes '{name}', which is missing; connect it first")
            if divided.setdefault(name, needed) != needed:
                raise InputError(f"'{name}' is needed both whole and in shares; load it once for each use")
    return [node for node in chosen if divided[node.name] and "tensor" in node.fields]


def _shares(document: Document, node: Item, count: int) -> list[Document]:
    axis, dimension = ("rows", 0) if node.type == "load_tiles" else ("columns", -1)
    shapes = {item.name: item.fields.get("shape") for item in items(document) if item.is_tensor}
    match node.fields.get(axis) or [0, (shapes.get(node.fields["tensor"]) or [None])[dimension]]:
        case [int(first), int(stop)]:
            units = (stop - first + ALIGNMENT - 1) // ALIGNMENT
        case _:
            raise InputError(f"'{node.name}' has no valid slice; mend it first")
    if units < count:
        raise InputError(
            f"the {stop - first} {axis} of '{node.name}' are enough for {units} SMs; choose fewer"
        )
    cuts = [min(first + units * sm // count * ALIGNMENT, stop) for sm in range(count + 1)]
    return [{axis: list(span)} for span in pairwise(cuts)]


def _copy(node: Item, sm: int, names: dict[str, list[str]], nodes: dict[str, Item]) -> Document:
    """A wait between synthetic micro-ops stays on its SM. Any other will be for every copy."""
    copy: Document = deepcopy(node.fields) | {"id": names[node.name][sm], "sm": sm}
    if node.inputs:
        copy["inputs"] = [names[name][sm] for name in node.inputs]
    if node.type == SYNTHETIC and "after" in copy:
        local = {name for name in copy["after"] if name in names and nodes[name].type == SYNTHETIC}
        copy["after"] = [names[name][sm] if name in local else name for name in copy["after"]]
    return copy
