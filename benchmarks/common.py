"""What the GPU benchmarks share."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vdcores.backends import open_machine
from vdcores.backends.cuda.machine import CudaMachine
from vdcores.formats.load import load
from vdcores.formats.scenario import Scenario

MODELS = ("qwen3-0.6b", "qwen3-1.7b", "llama-3.2-1b", "llama-3.1-8b", "qwen3-8b")
REPEATS = 30
_SHORT_US = 200  # a step this short varies by more than the differences of interest, so it gets more repeats


def scenario_with(name: str, change: str) -> Scenario:
    """`change` is KEY=VALUE, or empty."""
    return load(name).with_settings(dict([change.split("=")]) if change else {})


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


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As Markdown."""
    for row in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


def save(results: Any, path: Path | None) -> None:
    if path:
        path.write_text(json.dumps(results, indent=1) + "\n")
