"""Random graphs, under random settings and in random interleavings."""

import numpy as np
import pytest
from tests.random_graphs import pick, random_gpu, random_settings, real_graph, synthetic_graph, tensor_graph
from tests.workloads import compiled, edited, machine_for

from vdcores.analysis.check import TOLERANCE, check_values
from vdcores.backends.sim.machine import SimMachine
from vdcores.compiler.decode import decode
from vdcores.compiler.isa import Opcode
from vdcores.compiler.verify import verify
from vdcores.errors import InputError, RunError
from vdcores.graph.weights import SeededWeights

GRAPHS = {"tensor": tensor_graph, "real": lambda random: real_graph(random)[0]}


def outputs(graph, machine):
    assert check_values(graph, machine) <= TOLERANCE
    return {name: machine.read(name).tobytes() for name in graph.outputs}


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("kind", GRAPHS)
def test_no_setting_or_interleaving_changes_a_value(kind, seed):
    random = np.random.default_rng(seed)
    graph = GRAPHS[kind](random)
    programs = [compiled(graph, **random_settings(random)) for _ in range(3)]
    machines = [SimMachine(program, SeededWeights(), random_gpu(random), {}) for program in programs]
    first, *others = (outputs(graph, machine) for machine in machines)
    assert others == [first, first]


@pytest.mark.parametrize("seed", range(10))
def test_packing_changes_no_value_under_any_settings(seed):
    random = np.random.default_rng(seed)
    graph, results = tensor_graph(random, widths=(256, 768, 1024)), []
    for weights in "bf16", "packed":
        program = compiled(graph, **random_settings(random) | {"weights": weights, "buffer": None})
        results.append(outputs(graph, SimMachine(program, SeededWeights(), random_gpu(random), {})))
    assert program.resolved["weights"] != "bf16"
    assert results[0] == results[1]


@pytest.mark.parametrize("kind", GRAPHS)
def test_a_back_end_gives_the_same_bits_under_any_settings(backend, kind):
    random = np.random.default_rng(100)
    graph, results = GRAPHS[kind](random), []
    for _ in range(8):
        with machine_for(graph, backend, **random_settings(random) | {"fusion": True}) as machine:
            results.append(outputs(graph, machine))
    assert results == results[:1] * 8


@pytest.mark.parametrize("seed", range(20))
def test_a_synthetic_micro_op_starts_after_those_that_it_waits_for(backend, seed):
    random = np.random.default_rng(seed)
    graph, settings = synthetic_graph(random), random_settings(random)
    with machine_for(graph, backend, **settings) as machine:
        trace = machine.measure(1, cold=False).trace
    spans = trace.spans
    node = np.array([int(label.operator) for label in trace.labels])[spans["label"]]
    works = np.array([label.opcode.startswith("synthetic") for label in trace.labels])[spans["label"]]
    assert set(node[works]) == set(range(len(graph)))
    for producer, consumer in zip(graph.producer, graph.consumer, strict=True):
        before, after = spans[works & (node == producer)], spans[works & (node == consumer)]
        may_fuse = settings["fusion"] and (graph.producer == producer).sum() == 1
        ended = before["start_ns"].min() if may_fuse else before["end_ns"].max()
        assert ended <= after["start_ns"].min(), (producer, consumer)
    for pinned in np.flatnonzero(graph.nodes["sm"] >= 0):
        assert set(spans["sm"][works & (node == pinned)]) == {graph.nodes["sm"][pinned]}


@pytest.mark.parametrize("seed", range(20))
def test_a_graph_that_lacks_a_needed_dependency_is_refused(seed):
    graph, shared = real_graph(np.random.default_rng(seed))
    store, load = pick(np.random.default_rng(seed), *shared)
    assert graph.ids.index(store) in graph.producer[graph.consumer == graph.ids.index(load)]
    try:
        rest, _ = real_graph(np.random.default_rng(seed), forget=(store, load))
    except InputError as error:
        assert f"'{load}' loads what '{store}' stores" in str(error)
    else:  # it was not needed, as a longer path still leads from the store to the load
        reached = {rest.ids.index(store)}
        for node in rest.order:
            reached |= {node} if reached & set(rest.producer[rest.consumer == node]) else set()
        assert rest.ids.index(load) in reached


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("kind", GRAPHS)
def test_a_program_that_lacks_a_needed_dependency_is_refused(kind, seed):
    random = np.random.default_rng(seed)
    program = compiled(GRAPHS[kind](random), **random_settings(random))
    steps = decode(program)
    over = steps.hand_overs
    row = pick(random, *np.flatnonzero(steps.code["opcode"][over.readers] == Opcode.LOAD_TAGGED))
    load, store = steps.pc[over.readers[row]], steps.pc[over.writers[over.first[row]]]
    with pytest.raises(RunError, match=r"load_tagged of .* does not wait for store_tagged of"):
        verify(
            edited(program, load, opcode=Opcode.LOAD, bytes=2 * program.instructions["bytes"][load], rows=1)
        )
    with pytest.raises(RunError, match="waits for data that no store writes"):
        verify(edited(program, store, opcode=Opcode.PASS))
