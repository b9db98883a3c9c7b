"""From a scenario to a program, or to a run."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from vdcores import __version__, gpus
from vdcores.analysis import metrics
from vdcores.analysis.check import check_values
from vdcores.analysis.run import Backend, Run, Summary
from vdcores.backends import choose_backend, open_machine
from vdcores.backends.cuda.device import is_shared
from vdcores.backends.machine import Machine
from vdcores.compiler.pipeline import compile_graph
from vdcores.compiler.program import Program
from vdcores.formats.scenario import Scenario
from vdcores.gpus import Gpu

_ABOUT_COSTS = ("synthetic", "costs_assumed")  # keys of `resolved` that are fields of the summary


def profile(scenario: Scenario) -> Gpu:
    """The GPU that `check` compiles for, and that the simulator models."""
    return gpus.profile(scenario.settings.gpu)


def resolved(program: Program) -> dict[str, int | str | bool]:
    """What the settings came to."""
    return {key: value for key, value in program.resolved.items() if key not in _ABOUT_COSTS}


def costs(scenario: Scenario, program: Program) -> dict[str, Any]:
    """How much of the workload is made up, as fields of the summary."""
    return {
        "synthetic": bool(program.resolved.get("synthetic")),
        "costs_assumed": program.resolved.get("costs_assumed", 0),
        "costs": len(scenario.graph().nodes),
    }


def check(scenario: Scenario) -> Program:
    """Compiles and verifies, for the GPU profile in the settings."""
    return compile_graph(scenario.graph(), scenario.settings, profile(scenario))


def run(scenario: Scenario, backend: str = "auto", check: bool = False, device: int = 0) -> Run:
    """Times and traces one step. With `check`, first compares its values with the reference."""
    chosen = choose_backend(backend, device)
    with open_for(scenario, chosen, check, device) as machine:
        return run_on(machine, scenario, chosen, check, device)


def open_for(scenario: Scenario, backend: Backend, check: bool, device: int) -> Machine:
    workload = scenario.graph(), scenario.weights(), scenario.settings
    return open_machine(*workload, backend, device, timing_only=not check)


def run_on(machine: Machine, scenario: Scenario, backend: Backend, check: bool, device: int) -> Run:
    """`run`, on a machine that is already open for the scenario."""
    graph, program, measured = scenario.graph(), machine.program, backend == "cuda"
    max_error = check_values(graph, machine) if check else None
    timing = machine.measure(scenario.settings.repeats, scenario.settings.l2 == "cold")
    steps, trace = machine.steps(), timing.trace
    low, latency_us, high = np.percentile(timing.latencies_us, [25, 50, 75])
    operator_bytes = metrics.bytes_by_operator(steps)
    moved = sum(operator_bytes.values())
    arithmetic = metrics.arithmetic_by_operator(graph, machine.gpu)
    moving_us, arithmetic_us = moved / timing.bytes_per_ns / 1e3, sum(arithmetic.values())
    summary = Summary(
        scenario=scenario.name,
        backend=backend,
        timing="measured" if measured else "simulated",
        gpu=machine.gpu.name,
        gpu_sms=machine.gpu.sms,
        gpu_shared=is_shared(device) if measured else None,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={"vdcores": __version__, "numpy": np.__version__} | machine.versions(),
        resolved=resolved(program),
        reasons=program.reasons,
        micro_ops=len(trace.spans),
        dependencies=program.dependencies,
        program_bytes=program.program_bytes,
        **costs(scenario, program),
        latency_us=latency_us,
        latency_spread_us=high - low if measured else None,
        simulator_error=None if measured else machine.gpu.error,
        repeats=len(timing.latencies_us) if measured else None,
        traced_latency_us=timing.traced_us,
        floor_us=max(moving_us, arithmetic_us),
        floor_of="bytes" if moving_us >= arithmetic_us else "arithmetic",
        bytes_moved=moved,
        bandwidth_gb_s=moved / latency_us / 1e3,
        overlap=metrics.overlap(trace),
        critical_path_us=metrics.critical_path_us(steps, trace),
        checked=check,
        max_error=max_error,
    )
    return Run(summary, trace, scenario.document(), operator_bytes, arithmetic)
