"""A program that reads DOT on standard input and prints it as JSON, or only its counts if it is too large.

Graphviz's parser keeps global state and prints its errors, so it gets a process of its own.
"""

import json
import resource
import sys
from contextlib import suppress

import pygraphviz

MEMORY_BYTES = 1 << 30  # `{a b …} -> {c d …}` makes edges by the million from a short file
_MARK = "vdcores_end"


def _contents(graph: pygraphviz.AGraph) -> dict[str, object]:
    names = list(graph.node_attr)
    return {
        "directed": graph.is_directed(),
        "graph": dict(graph.graph_attr),
        "nodes": [(node, {name: node.attr[name] for name in names}) for node in graph.nodes_iter()],
        "edges": list(graph.edges_iter()),
        "edge_attributes": list(graph.edge_attr),
    }


def _only_graph(text: str) -> pygraphviz.AGraph:
    """Graphviz stops after the first graph, so a mark before the last brace shows whether it read all."""
    before, brace, after = text.rpartition("}")
    graph = pygraphviz.AGraph(string=f"{before} graph [{_MARK}=1]{brace}{after}" if brace else text)
    if not graph.graph_attr.get(_MARK):
        sys.exit("it holds more than one graph, or a brace after its end")
    return graph


def main(most_nodes: int, most_edges: int) -> None:
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    graph = _only_graph(sys.stdin.buffer.read().decode())
    nodes, edges = graph.number_of_nodes(), pygraphviz.graphviz.agnedges(graph.handle)
    contents = _contents(graph) if nodes <= most_nodes and edges <= most_edges else {}
    json.dump({"counts": (nodes, edges), **contents}, sys.stdout)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
