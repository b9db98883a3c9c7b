"""What the pages ask of the worker. Only the worker pays for importing the compiler and CuPy."""

from vdcores.analysis.run import Run
from vdcores.formats.scenario import Scenario


def run_scenario(scenario: Scenario, backend: str, check: bool, device: int) -> Run:
    from vdcores import runner

    return runner.run(scenario, backend=backend, check=check, device=device)
