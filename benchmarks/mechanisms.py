"""What each mechanism gains on the GPU, and how `granularity=auto` does against every fixed size.

python -m benchmarks.mechanisms [mechanisms] [granularity] [--out FILE.json]
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

from benchmarks.common import MODELS, print_table, save
from benchmarks.gpu import latencies_us
from vdcores.formats.load import builtin_names

WITHOUT = (
    "mode=kernels",
    "mode=coupled",
    "weights=bf16",
    "buffer=48KB",
    "prefetch=0",
    "in_flight=192KB",
    "fusion=false",
    "wait=operator",
    "placement=round-robin",
    "instruction_cache=false",
    "compression=edges",
    "compression=none",
)
SIZES = tuple(f"granularity={kb}KB" for kb in (2, 4, 8, 16, 32, 64))
_LEFT_OUT = ("qwen3-30b-a3b", "lora-mix", "matmul", "uneven-contexts")  # these have benchmarks of their own


def mechanisms() -> dict[str, dict[str, float]]:
    """Each cell is the time with the mechanism taken away, over the time with default settings."""
    times = {name: latencies_us(name, ["", *WITHOUT]) for name in MODELS}
    rows = [["defaults, µs", *(f"{times[name]['']:.0f}" for name in MODELS), ""]]
    for change in WITHOUT:
        gains = [times[name][change] / times[name][""] for name in MODELS]
        rows.append([f"`{change}`", *(f"{gain:.2f}" for gain in [*gains, geometric_mean(gains)])])
    print_table(["setting", *MODELS, "geometric mean"], rows)
    return times


def granularity() -> dict[str, dict[str, float]]:
    times = {name: latencies_us(name, ["", *SIZES]) for name in builtin_names() if name not in _LEFT_OUT}
    rows = [
        [name, *t.values(), f"{t[''] / min(t[size] for size in SIZES) - 1:+.1%}"] for name, t in times.items()
    ]
    print_table(
        ["scenario, µs", "auto", *(size.partition("=")[2] for size in SIZES), "auto over the best"], rows
    )
    return times


def main() -> None:
    tables = {"mechanisms": mechanisms, "granularity": granularity}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    save({name: tables[name]() for name in arguments.tables}, arguments.out)


if __name__ == "__main__":
    main()
