import json
from pathlib import Path

import networkx as nx
import pytest

from vdcores import runner
from vdcores.errors import InputError
from vdcores.formats.graph_export import GRAPH_SUFFIXES, export_graph
from vdcores.formats.load import load, parse
from vdcores.formats.scenario import Scenario

NAMES = [
    'a "b"',
    "<b>c</b>",
    "ends\\",
    "%0",
    "%41",
    "p:q",
    "=1+1",
    "two\nlines\x01",
    "é &amp;",
    "007",
    "no",
    " ",
]


def awkward() -> Scenario:
    nodes = [{"id": id, "op": id, "bytes": 4096, "after": NAMES[:n][-1:]} for n, id in enumerate(NAMES)]
    text = "".join(NAMES)
    return Scenario.from_document(
        {"version": 1, "name": text, "description": text, "micro_ops": {"nodes": nodes}}
    )


SCENARIOS = {
    "real": lambda: load("hand-written").with_settings({"granularity": "4KB"}),
    "synthetic": lambda: load("synthetic"),
    "tensors": lambda: load(Path(__file__).with_name("every-key-v1.yaml")),
    "model": lambda: load("decoder-layers").with_settings({"sms": 4, "context": "9,30"}),
    "awkward names": awkward,
}


@pytest.mark.parametrize("case", SCENARIOS)
def test_a_graph_exported_and_imported_again_runs_the_same(case):
    scenario = SCENARIOS[case]()
    latency_us = runner.run(scenario, "sim").summary.latency_us
    for suffix in GRAPH_SUFFIXES:
        again = parse(export_graph(scenario, suffix), f"other{suffix}")
        assert (again.name, again.settings, again.ignored) == (scenario.name, scenario.settings, ())
        assert runner.run(again, "sim").summary.latency_us == latency_us


@pytest.mark.parametrize("suffix", GRAPH_SUFFIXES)
def test_any_name_survives(suffix):
    assert parse(export_graph(awkward(), suffix), f"a{suffix}").graph().ids == tuple(NAMES)


def test_networkx_reads_the_exports():
    scenario = load("synthetic")
    for network in (
        nx.parse_graphml(export_graph(scenario, ".graphml")),
        nx.node_link_graph(json.loads(export_graph(scenario, ".json")), edges="edges"),
    ):
        assert network.nodes["read"]["bytes"] == 2 << 20
        assert list(network.successors("read")) == ["encode"]


def test_an_edit_to_exported_micro_ops_counts():
    edited = export_graph(load("synthetic"), ".dot").replace(b"bytes=2097152", b"bytes=4096")
    assert parse(edited, "a.dot").graph().nodes["bytes"][0] == 4096


def test_an_edit_to_the_picture_of_a_tensor_graph_is_refused():
    data = json.loads(export_graph(load("mlp"), ".json"))
    data["edges"].pop()
    with pytest.raises(InputError, match="no longer those of the tensor graph"):
        parse(json.dumps(data).encode(), "a.json")


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match=r"choose from \.dot"):
        export_graph(load("mlp"), ".png")


def test_dot_holds_a_string_longer_than_graphviz_reads_at_once():
    document = {
        "version": 1,
        "description": 'é"' * 3000 + "é" * 20_000,
        "micro_ops": {"nodes": [{"id": "a"}]},
    }
    exported = export_graph(parse(json.dumps(document).encode(), "a.json"), ".dot")
    assert parse(exported, "a.dot").description == document["description"]
