"""A run: everything that a view may show."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from vdcores.analysis.trace import Trace


class Summary(BaseModel):
    """The figures of one run, under the names that `vdcores run --json` prints."""

    model_config = ConfigDict(frozen=True)

    scenario: str
    backend: Literal["cuda", "sim"]
    timing: Literal["measured", "simulated"]
    gpu: str  # the device's name, or that of the simulator's profile
    gpu_shared: bool | None  # whether another process was using the GPU; None if simulated or unknown
    created: str  # ISO 8601, UTC
    versions: dict[str, str]
    resolved: dict[str, int | str | bool]  # what each `auto` came to

    micro_ops: int
    dependencies: int
    program_bytes: int

    latency_us: float
    latency_spread_us: float | None  # the interquartile range of the repeats; None if simulated
    repeats: int | None
    traced_latency_us: float  # the launch that the trace shows
    floor_us: float
    bytes_moved: int
    bandwidth_gb_s: float  # bytes_moved over latency_us
    overlap: float
    critical_path_us: float
    max_error: float | None = None  # None unless values were checked


@dataclass(frozen=True)
class Run:
    summary: Summary
    trace: Trace
    scenario: dict[str, Any]  # the scenario document that was run, with its settings
