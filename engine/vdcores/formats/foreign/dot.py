"""Reading Graphviz's DOT."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from vdcores.errors import InputError
from vdcores.formats.foreign.cuda_graph import cuda_attributes
from vdcores.formats.foreign.network import (
    MAX_EDGES,
    MAX_NODES,
    OWN_ATTRIBUTE,
    Network,
    Vertex,
    check_counts,
    undirected,
)
from vdcores.formats.source import as_text

DEADLINE_S = 60

_PARSER = Path(__file__).with_name("dot_parser.py")
_COMPLAINT = re.compile(r"(?:Error|Warning): (.*?) in line (\d+)(?: of input)?(.*)")


def read_dot(content: bytes, name: str) -> Network:
    graph = _parse(as_text(content, name), name)
    check_counts(name, *graph["counts"])
    if not graph["directed"]:
        raise undirected(name, "write `digraph`, and `->` from producer to consumer")
    vertices = [Vertex(key, _attributes(key, given)) for key, given in graph["nodes"]]
    edges = [(producer, consumer) for producer, consumer in graph["edges"]]
    return Network(name, vertices, edges, graph["graph"].get(OWN_ATTRIBUTE), tuple(graph["edge_attributes"]))


def _attributes(key: str, given: dict[str, str | None]) -> dict[str, object]:
    written = {name: value for name, value in given.items() if value and value != r"\N"}
    return {**cuda_attributes(key, written.get("label", "")), **written}


def _parse(text: str, name: str) -> dict[str, Any]:
    command = [sys.executable, "-P", str(_PARSER), str(MAX_NODES), str(MAX_EDGES)]
    try:
        parser = subprocess.run(command, input=text.encode(), capture_output=True, timeout=DEADLINE_S)
    except subprocess.TimeoutExpired:
        raise InputError(f"{name}: not read within {DEADLINE_S} s; make the graph smaller") from None
    complaints = parser.stderr.decode(errors="replace")
    if found := _COMPLAINT.search(complaints):  # a warning too: `bytes=4KB` would be read as 4
        mend = "; put the value in quotes" if "ambiguity" in found[1] else ""
        raise InputError(f"{name}, line {found[2]}: not valid DOT: {found[1]}{found[3]}{mend}")
    if "memory" in complaints.lower():
        raise InputError(f"{name}: expands to more nodes or edges than a file may have; make it smaller")
    if parser.returncode:
        cause = complaints.strip().rpartition("\n")[2].rpartition("Error: ")[2][:200]
        raise InputError(f"{name}: no graph was read ({cause}); it should hold one `digraph {{…}}`")
    return json.loads(parser.stdout)
