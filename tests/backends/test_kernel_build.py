"""The kernels compile for sm_90a, with no GPU."""

import re

import pytest
from tests.workloads import compiled, small_decoder

from vdcores import runner
from vdcores.backends.cuda.routines import routines_header
from vdcores.formats.load import load

jit = pytest.importorskip("vdcores.backends.cuda.jit")


@pytest.mark.parametrize("trace", [False, True])
@pytest.mark.parametrize("scenario", ["llama-3.2-1b", "qwen3-8b"])
def test_the_engine_needs_no_local_memory(scenario, trace):
    cubin = jit.compile_engine(runner.check(load(scenario)), trace)
    assert "sm_90a" in cubin.report and re.search(r"Used \d+ registers", cubin.report)
    assert cubin.local_bytes == 0


def test_wide_batches_ragged_sizes_and_uncached_code_compile():
    program = compiled(small_decoder((5,) * 16, attention_bias=True), instruction_cache=False)
    assert jit.compile_engine(program, trace=False).path.read_bytes().startswith(b"\x7fELF")


def test_the_floor_kernels_compile():
    assert "stream_bulk" in jit.compile_file("floor.cu", {}).report


def test_only_the_ops_in_use_are_compiled():
    header = routines_header(runner.check(load("matvec-chain")).symbols.routines)
    assert "linear.cuh" in header and "attention.cuh" not in header
