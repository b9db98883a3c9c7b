"""A file past each limit is refused with its cause. `benchmarks.corners` times the same files."""

import pytest
from benchmarks.inputs import PAST_LIMITS, as_bytes, graph_file, irregular_nodes

from vdcores import runner
from vdcores.errors import InputError
from vdcores.formats.foreign import network
from vdcores.formats.load import parse
from vdcores.formats.profiler import is_trace, read_trace

SLOW_TO_MAKE = {"nodes.csv", "nodes.dot", "nodes.json", "edges.json", "nodes-far.dot"}


@pytest.mark.parametrize("name", [name for name in PAST_LIMITS if name not in SLOW_TO_MAKE])
def test_past_a_limit(name):
    make, words = PAST_LIMITS[name]
    content = as_bytes(make())
    with pytest.raises(InputError, match=words):
        read_trace(content, name) if is_trace(content, name) else runner.check(parse(content, name))


@pytest.mark.parametrize("suffix", [".dot", ".graphml", ".json", ".yaml", ".scenario.json"])
def test_an_irregular_graph_reads_the_same_in_each_format(suffix):
    nodes = irregular_nodes(300)
    table, other = (parse(graph_file(nodes, ending), f"a{ending}").graph() for ending in (".csv", suffix))
    assert (other.ids, other.nodes.tolist()) == (table.ids, table.nodes.tolist())
    assert (other.producer.tolist(), other.consumer.tolist()) == (
        table.producer.tolist(),
        table.consumer.tolist(),
    )


def test_only_nodes_and_edges_count_towards_the_limits_of_dot(monkeypatch):
    words = " ".join(f"w{n}=1->" for n in range(1500))
    clusters = "".join(f'subgraph c{n} {{ label=l{n} "a":p{n} }}' for n in range(1500))
    text = f'digraph {{ /* {words.replace("=", " ")} */ {clusters} a -> b; b [label="] \\" {words}"] }}'
    monkeypatch.setattr(network, "MAX_NODES", 2)
    monkeypatch.setattr(network, "MAX_EDGES", 1)
    assert parse(text.encode(), "a.dot").graph().ids == ("a", "b")
