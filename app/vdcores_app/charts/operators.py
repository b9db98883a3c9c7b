"""The operator graph, with each repeated block drawn once."""

from collections.abc import Mapping

import graphviz
import networkx as nx

from vdcores.graph.graph import Graph
from vdcores.graph.tensor import Role, Tensor
from vdcores_app.charts.legend import NEUTRAL

MOST_NODES = 300  # the browser lays the picture out, and takes too long beyond this


def operator_graph(graph: Graph) -> nx.DiGraph:
    """Nodes are ops and the step's inputs. An edge marked `loop` goes from one pass to the next."""
    network = nx.DiGraph()
    makers: dict[Tensor, str] = {}
    for tensor in graph.sources:
        if tensor.role in (Role.INPUT, Role.INDEX):
            network.add_node(tensor.name, kind="input", shape=tensor.shape, block=None)
            makers[tensor] = tensor.name
    for number, block in enumerate(graph.blocks):
        carry = block.carry
        if carry:
            makers[carry.taken] = makers[carry.first]
        for node in block.nodes:
            network.add_node(node.name, kind=node.op.mnemonic, shape=node.output.shape, block=number)
            network.add_edges_from((makers[tensor], node.name) for tensor in node.inputs if tensor in makers)
            makers[node.output] = node.name
        if carry:
            makers[carry.last] = makers[carry.given]
            readers = (node.name for node in block.nodes if carry.taken in node.inputs)
            network.add_edges_from(((makers[carry.given], reader) for reader in readers), loop=True)
    network.graph["passes"] = [block.count for block in graph.blocks]
    return network


def picture(network: nx.DiGraph, colours: Mapping[str, str]) -> graphviz.Digraph:
    font = {"fontname": "Helvetica", "fontsize": "11", "fontcolor": NEUTRAL}
    dot = graphviz.Digraph(
        graph_attr={"bgcolor": "transparent", "ranksep": "0.22", "nodesep": "0.3", **font},
        node_attr={"shape": "box", "style": "rounded", "color": NEUTRAL, "height": "0.4", **font},
        edge_attr={"color": NEUTRAL, "arrowsize": "0.6", **font},
    )
    ids = {name: f"n{index}" for index, name in enumerate(network)}  # names are never DOT identifiers
    repeats = {
        number: graphviz.Digraph(f"cluster_{number}", graph_attr=_frame(passes))
        for number, passes in enumerate(network.graph["passes"])
        if passes > 1
    }
    for name, node in network.nodes(data=True):
        shape = " x ".join(map(str, node["shape"]))
        label = graphviz.nohtml(rf"{_text(name)}\n{node['kind']}, {shape}")
        paint = {} if node["block"] is None else _filled(colours.get(name, NEUTRAL))
        repeats.get(node["block"], dot).node(ids[name], label, **paint)
    for cluster in repeats.values():
        dot.subgraph(cluster)
    for source, target, loop in network.edges(data="loop"):
        dot.edge(ids[source], ids[target], **({"style": "dashed", "constraint": "false"} if loop else {}))
    return dot


def _frame(passes: int) -> dict[str, str]:
    return {"label": f"{passes} times", "labeljust": "l", "style": "rounded", "color": NEUTRAL}


def _filled(colour: str) -> dict[str, str]:
    return {"style": "rounded,filled", "color": colour, "fillcolor": colour, "fontcolor": "white"}


def _text(name: str) -> str:
    """Graphviz expands backslash escapes and character entities, even inside quotes."""
    return name.replace("\\", "\\\\").replace("&", "&amp;")
