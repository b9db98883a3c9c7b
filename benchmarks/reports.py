"""Times `vdcores export` on one simulated step, in each format: python -m benchmarks.reports [FILE]."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import print_table

REPEATS = 3
EXPORTS = (
    "x.html",
    "x.html --compare run.vdrun",
    "x.pdf",
    "x.svg",
    "x.svg --sms 0-7",
    "x.svg --sms all",
    "x.png",
    "x.trace.json",
    "x.trace.json.gz",
    "x.csv",
    "x.parquet",
    "x.dot",
)


def _vdcores(folder: str, *arguments: str) -> tuple[float, dict[str, int]]:
    """The seconds from the start of the process to its end, and what it printed."""
    start, command = time.perf_counter(), [sys.executable, "-m", "vdcores_app", *arguments, "--json"]
    printed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    return time.perf_counter() - start, json.loads(printed)


def _row(folder: str, export: str) -> tuple[str, str, str]:
    results = [_vdcores(folder, "export", "run.vdrun", "--out", *export.split()) for _ in range(REPEATS)]
    seconds = statistics.median(elapsed for elapsed, _ in results)
    return f"`{export}`", f"{seconds:.1f}", f"{results[0][1]['bytes'] / 1e6:,.2f}"


def main(file: str = "llama-3.1-8b") -> None:
    source = str(Path(file).resolve()) if Path(file).exists() else file
    with tempfile.TemporaryDirectory() as folder:
        _, run = _vdcores(folder, "run", source, "--backend", "sim", "--out", "run.vdrun")
        print(f"{file}: {run['micro_ops']:,} spans\n")
        print_table(("`--out`", "seconds", "MB"), [_row(folder, export) for export in EXPORTS])


if __name__ == "__main__":
    main(*sys.argv[1:2])
