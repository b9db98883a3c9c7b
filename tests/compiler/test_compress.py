import numpy as np
import pytest
from tests.workloads import compiled, error_of, small_decoder

from vdcores import runner
from vdcores.backends.sim.timing import predict
from vdcores.backends.spans import build_trace
from vdcores.compiler.decode import decode, ramp
from vdcores.compiler.isa import Opcode
from vdcores.formats.load import load
from vdcores.gpus import H100
from vdcores.graph.builder import Builder

LEVELS = ("none", "edges", "loops")


def long_copy():
    g = Builder()
    return g.build(y=g.copy("y", g.input("x", 1, 100_000)))


def micro_ops(program):
    """What each one is, and where it stands in its stream."""
    steps = decode(program)
    spans = build_trace(steps, predict(steps, H100).times).spans
    moves = np.repeat(steps.code["opcode"] < Opcode.COMPUTE, steps.micro_ops)
    tiles = ramp(steps.micro_ops) * np.repeat(steps.code["tile_bytes"], steps.micro_ops)
    addresses = (np.repeat(steps.address, steps.micro_ops) + tiles) * moves
    return spans[
        ["sm", "core", "flow", "label", "iteration", "tile", "bytes", "task"]
    ].tolist(), addresses.tolist()


def task_dependencies(program):
    steps = decode(program)
    over = steps.hand_overs
    rows = zip(steps.task[over.readers], over.first, over.stop, strict=True)
    return {
        (writer, reader) for reader, first, stop in rows for writer in steps.task[over.writers[first:stop]]
    }


@pytest.mark.parametrize("mode", ["decoupled", "kernels"])
@pytest.mark.parametrize("graph", [small_decoder((70, 9)), long_copy()], ids=["layers", "strides"])
def test_every_level_has_the_same_micro_ops_and_order_and_reports_its_size(graph, mode):
    programs = {
        level: compiled(graph, compression=level, sms=7, granularity=2048, mode=mode) for level in LEVELS
    }
    for level, stage in zip(LEVELS, programs["loops"].stages, strict=True):
        assert micro_ops(programs[level]) == micro_ops(programs["none"])
        assert task_dependencies(programs[level]) >= task_dependencies(programs["none"])
        assert (stage.name, stage.bytes) == (level, programs[level].program_bytes)
    assert (
        programs["none"].program_bytes
        >= programs["edges"].program_bytes
        > 2 * programs["loops"].program_bytes
    )


def test_strided_loops_compute_the_same_values(backend):
    assert error_of(long_copy(), backend, sms=7, granularity=2048) == 0


def test_an_8b_model_rolls_up_200_times_and_fits_in_shared_memory():
    program = runner.check(load("llama-3.1-8b"))
    none, edges, loops = program.stages
    assert none.bytes > edges.bytes > 200 * loops.bytes
    assert none.dependencies > edges.dependencies > loops.dependencies
    assert program.shared.caches_code
