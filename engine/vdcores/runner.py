"""From a scenario to a program, or to a run."""

from datetime import UTC, datetime

import numpy as np

from vdcores import __version__
from vdcores.analysis import metrics
from vdcores.analysis.check import check_values
from vdcores.analysis.run import Run, Summary
from vdcores.backends import choose_backend, open_machine
from vdcores.backends.cuda.device import is_shared
from vdcores.compiler.pipeline import compile_graph
from vdcores.compiler.program import Program
from vdcores.formats.scenario import Scenario
from vdcores.gpus import PROFILES


def check(scenario: Scenario) -> Program:
    """Compiles and verifies, for the GPU profile in the settings."""
    return compile_graph(scenario.graph(), scenario.settings, PROFILES[scenario.settings.gpu])


def run(scenario: Scenario, backend: str = "auto", check: bool = False, device: int = 0) -> Run:
    """Times and traces one step. With `check`, first compares its values with the reference."""
    chosen, graph, settings = choose_backend(backend, device), scenario.graph(), scenario.settings
    with open_machine(graph, scenario.weights(), settings, chosen, device) as machine:
        max_error = check_values(graph, machine) if check else None
        timing = machine.measure(settings.repeats, settings.l2 == "cold")
        program, steps, measured = machine.program, machine.steps(), chosen == "cuda"
        low, latency_us, high = np.percentile(timing.latencies_us, [25, 50, 75])
        moved = metrics.bytes_moved(steps)
        summary = Summary(
            scenario=scenario.name,
            backend=chosen,
            timing="measured" if measured else "simulated",
            gpu=machine.gpu.name,
            gpu_shared=is_shared(device) if measured else None,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            versions={"vdcores": __version__, "numpy": np.__version__} | machine.versions(),
            resolved=program.resolved,
            micro_ops=len(timing.trace.spans),
            dependencies=program.dependencies,
            program_bytes=program.program_bytes,
            latency_us=latency_us,
            latency_spread_us=high - low if measured else None,
            repeats=len(timing.latencies_us) if measured else None,
            traced_latency_us=timing.traced_us,
            floor_us=moved / timing.bytes_per_ns / 1e3,
            bytes_moved=moved,
            bandwidth_gb_s=moved / latency_us / 1e3,
            overlap=metrics.overlap(timing.trace),
            critical_path_us=metrics.critical_path_us(steps, timing.trace),
            max_error=max_error,
        )
    return Run(summary, timing.trace, scenario.document())
