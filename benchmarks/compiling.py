"""How long whole models take to compile, and to go from a setting to a simulated run with its trace.

python -m benchmarks.compiling
"""

import resource
import sys
import timeit
from functools import partial

from vdcores import runner
from vdcores.formats.load import load

_MODELS = ("llama-3.2-1b", "llama-3.1-8b")


def main() -> None:
    runner.check(load("mlp"))  # loads Numba's compiled loops
    for name in _MODELS:
        seconds = sorted(timeit.repeat(partial(runner.check, load(name)), number=1, repeat=3))[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        sizes = ", ".join(f"{stage.name} {stage.bytes:,}" for stage in runner.check(load(name)).stages)
        print(f"{name}: compiles in {seconds:.2f} s, peak {peak / 1e9:.2f} GB; bytes: {sizes}")
    runner.run(load("mlp"), "sim")
    for name in _MODELS:
        seconds = sorted(timeit.repeat(partial(runner.run, load(name), "sim"), number=1, repeat=3))[1]
        print(f"{name}: compiles and simulates in {seconds:.2f} s")


if __name__ == "__main__":
    main()
