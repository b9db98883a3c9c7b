"""The user's fused op of examples/fused_op.py against the memory floor.

python -m benchmarks.own_op [--backend cuda] [--out FILE.json]
"""

import argparse
from pathlib import Path

from examples.fused_op import graph

import vdcores
from benchmarks.common import REPEATS, print_table, save

COLUMNS = 2**26  # 384 MB in all, so that the launch counts for little
GRANULARITIES = ("auto", "8KB", "16KB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    summaries = {}
    for size in GRANULARITIES:
        settings = {"granularity": size, "repeats": REPEATS}
        with vdcores.compile(graph(COLUMNS), backend=options.backend, settings=settings) as step:
            summaries[size] = step.run(check=size == "auto").summary
    print_table(
        ["granularity", "timing", "latency µs", "floor µs", "share of the floor"],
        [
            [size, s.timing, f"{s.latency_us:.1f}", f"{s.floor_us:.1f}", f"{s.floor_us / s.latency_us:.0%}"]
            for size, s in summaries.items()
        ],
    )
    save({size: summary.model_dump() for size, summary in summaries.items()}, options.out)


if __name__ == "__main__":
    main()
