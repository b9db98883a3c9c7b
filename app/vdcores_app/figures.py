"""A run's figures in words, the same on the command line and on the pages."""

from collections.abc import Mapping
from typing import NamedTuple

from vdcores.analysis.run import Summary


class Figure(NamedTuple):
    name: str
    value: str
    note: str  # starts with how the value was obtained
    meaning: str


def duration(us: float) -> str:
    return f"{us / 1e3:,.3f} ms" if us >= 1e3 else f"{us:.1f} µs"


def size(count: float) -> str:
    """In the binary units that settings use."""
    for unit, scale in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count:.0f} B"


def provenance(summary: Summary) -> str:
    if summary.timing == "simulated":
        return f"Simulated with the {summary.gpu} profile"
    shared = ", which another process was using" if summary.gpu_shared else ""
    return f"Measured on {summary.gpu}{shared}"


def headline(summary: Summary) -> list[Figure]:
    timing = summary.timing
    repeats = f" {summary.repeats} times" if summary.repeats else ""
    spread = summary.latency_spread_us
    return [
        Figure(
            "Latency",
            duration(summary.latency_us),
            timing + repeats + ("" if spread is None else f", IQR {duration(spread)}"),
            "The time of one step. A measured latency is the median of untraced launches.",
        ),
        Figure(
            "Floor",
            duration(summary.floor_us),
            f"{timing}, {summary.floor_us / summary.latency_us:.0%} of latency",
            "The least time possible: the bytes that the step cannot avoid moving at the GPU's best "
            "bandwidth, or its arithmetic at peak if that takes longer.",
        ),
        Figure(
            "Overlap",
            f"{summary.overlap:.0%}",
            f"{timing}, of compute time",
            "The share of compute time during which a load or a store on the same SM is busy too.",
        ),
        Figure(
            "Bandwidth",
            f"{summary.bandwidth_gb_s:,.0f} GB/s",
            f"{timing}, {summary.bytes_moved / 1e6:,.1f} MB moved",
            "The device-memory traffic that the step cannot avoid, over its latency.",
        ),
        Figure(
            "Micro-ops",
            f"{summary.micro_ops:,}",
            f"counted, {size(summary.program_bytes)} program",
            "The loads, computes and stores that the compiler cut the step into.",
        ),
    ]


def details(summary: Summary) -> dict[str, str]:
    rows = {
        "Traced launch": f"{duration(summary.traced_latency_us)} ({summary.timing})",
        "Critical path": f"{duration(summary.critical_path_us)} ({summary.timing})",
        "Dependencies": f"{summary.dependencies:,}",
        "Resolved": pairs(summary.resolved),
    }
    if summary.max_error is not None:
        rows["Largest error"] = f"{summary.max_error:.3g}"
    return rows


def pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())
