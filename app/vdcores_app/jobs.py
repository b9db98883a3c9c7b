"""What the pages ask of the workers. Only they pay for importing the compiler and CuPy."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vdcores.analysis.run import Run
from vdcores.formats.scenario import Scenario
from vdcores_app.worker import report

if TYPE_CHECKING:
    from vdcores.sweep import Grid, Point, Sweep


class Sizes(NamedTuple):
    micro_ops: int
    program_bytes: int


def run_scenario(scenario: Scenario, backend: str, check: bool, device: int) -> Run:
    from vdcores import runner
    from vdcores.backends import choose_backend

    report(0.15, "compiling, and loading the weights")
    chosen = choose_backend(backend, device)
    with runner.open_for(scenario, chosen, check, device) as machine:
        doing = "measuring" if chosen == "cuda" else "simulating"
        report(0.5, f"{'checking and ' * check}{doing} {machine.program.micro_ops:,} micro-ops")
        run = runner.run_on(machine, scenario, chosen, check, device)
    report(0.85, "saving the trace")
    return run


def sweep_scenario(
    scenario: Scenario, over: "Grid", backend: str, device: int, folder: Path, fresh: bool
) -> "Sweep":
    from vdcores.sweep import sweep

    def progress(_: "Point", done: int, total: int) -> None:
        report(done / total, f"{done} of {total} points done")

    report(0, "running the first point")
    return sweep(scenario, over, backend, device, folder=folder, traces=True, fresh=fresh, on_point=progress)


def sizes(scenario: Scenario) -> Sizes:
    from vdcores import runner

    program = runner.check(scenario)
    return Sizes(program.micro_ops, program.program_bytes)
