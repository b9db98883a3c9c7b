"""The simulator against the GPU, on scenarios and settings that calibration does not use.

python -m benchmarks.simulator [--out tests/backends/h100_latencies.json]
"""

import argparse
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.common import print_table, save, scenario_with
from vdcores.backends.cuda.device import describe
from vdcores.backends.sim.timing import predict
from vdcores.compiler.decode import decode
from vdcores.compiler.pipeline import compile_graph
from vdcores.formats.load import builtin_names
from vdcores.gpus import Gpu

# Each built-in scenario runs as it is, and with the next four of these.
CHANGES = (
    "granularity=8KB",
    "mode=coupled",
    "mode=kernels",
    "granularity=32KB",
    "buffer=96KB",
    "sms=66",
    "fusion=false",
    "compression=edges",
    "in_flight=64KB",
    "granularity=4KB",
    "placement=round-robin",
)


def simulated_us(name: str, change: str, gpu: Gpu) -> float:
    scenario = scenario_with(name, change)
    return predict(decode(compile_graph(scenario.graph(), scenario.settings, gpu)), gpu).latency_us


def misses(measured: dict[str, dict[str, float]], gpu: Gpu) -> dict[tuple[str, str], float]:
    """Simulated over measured latency, less 1."""
    return {
        (name, change): simulated_us(name, change, gpu) / latency - 1
        for name, times in measured.items()
        for change, latency in times.items()
    }


def main() -> None:
    from benchmarks.gpu import latencies_us  # `misses` must work without CuPy

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path)
    arguments, changes = parser.parse_args(), cycle(CHANGES)
    measured = {name: latencies_us(name, ["", *islice(changes, 4)]) for name in builtin_names()}
    save(measured, arguments.out)
    missed = misses(measured, describe(0))
    rows = [[name, change, measured[name][change], f"{miss:+.1%}"] for (name, change), miss in missed.items()]
    print_table(["scenario", "setting", "measured µs", "simulated"], rows)
    sizes = np.abs(list(missed.values()))
    print(f"{len(sizes)} pairs: {np.median(sizes):.1%} off at the median, {sizes.max():.1%} at worst")


if __name__ == "__main__":
    main()
