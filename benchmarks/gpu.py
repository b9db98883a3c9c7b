"""Timing scenarios on the GPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from benchmarks.common import REPEATS, scenario_with
from vdcores.backends import open_machine
from vdcores.backends.cuda.machine import CudaMachine
from vdcores.formats.scenario import Scenario

_SHORT_US = 200  # a step this short varies by more than the differences of interest, so it gets more repeats


@contextmanager
def on_gpu(scenario: Scenario) -> Iterator[CudaMachine]:
    with open_machine(scenario.graph(), scenario.weights(), scenario.settings, "cuda") as machine:
        assert isinstance(machine, CudaMachine)
        yield machine


def latencies_us(name: str, changes: Sequence[str]) -> dict[str, float]:
    """The median under each change of one setting. None may change a bit of the outputs."""
    machine, expected, medians = None, None, {}
    for change in changes:
        scenario = scenario_with(name, change)
        machine = open_machine(scenario.graph(), scenario.weights(), scenario.settings, "cuda", reuse=machine)
        assert isinstance(machine, CudaMachine)
        machine.step()
        if not change.startswith(("batch", "context")):
            outputs = [machine.read(output).tobytes() for output in machine.program.symbols.outputs]
            if outputs != (expected := expected or outputs):
                raise SystemExit(f"{name}: {change} changes the values")
        times = machine.latencies_us(REPEATS, cold=True)
        if np.median(times) < _SHORT_US:
            times = machine.latencies_us(10 * REPEATS, cold=True)
        medians[change] = round(float(np.median(times)), 1)
    if machine:
        machine.close()
    return medians
