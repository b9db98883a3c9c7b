"""A user's names reach no kernel source, and come back unchanged from each export of a graph."""

import json

import pytest

from vdcores import runner
from vdcores.backends.cuda.routines import routines_header
from vdcores.formats.graph_export import GRAPH_SUFFIXES, export_graph
from vdcores.formats.load import parse

NAMES = ['=1+"1"', "*/\n#error \\", "<b>&amp; %41 'x'"]


def workload(x, weight, y):
    ops = [{"name": y, "op": "linear", "inputs": [x, weight]}]
    graph = {"inputs": {x: [1, 64]}, "weights": {weight: [64, 64]}, "ops": ops, "outputs": [y]}
    return parse(json.dumps({"version": 1, "name": x, "graph": graph}).encode(), "a.json")


def test_the_kernel_is_the_same_whatever_the_names():
    awkward, plain = (runner.check(workload(*names)) for names in (NAMES, "xwy"))
    assert routines_header(awkward.symbols.routines) == routines_header(plain.symbols.routines)
    assert awkward.code == plain.code


@pytest.mark.parametrize("suffix", GRAPH_SUFFIXES)
def test_names_come_back_from_an_export(suffix):
    scenario = workload(*NAMES)
    assert parse(export_graph(scenario, suffix), f"a{suffix}").document() == scenario.document()
