"""A breakdown reduced to the few shares that findings are drawn from."""

from dataclasses import dataclass
from typing import Self

from vdcores.analysis.breakdown import Breakdown
from vdcores.analysis.profile import Lane


@dataclass(frozen=True)
class Symptoms:
    """Shares of the traced launch. The first six divide the critical path, and add up to 1."""

    streaming: float  # loading tiles, one after another under the in-flight cap
    hand_overs: float  # storing, signalling and loading what one task gives the next
    computing: float
    dispatch: float
    launches: float
    kernels: float  # embedded ones

    floor: float
    outside: float  # before the first micro-op and after the last
    gated: float  # the mean SM's tile flow is idle behind a load of operands
    out_of_slots: float  # it is idle for want of a slot

    @classmethod
    def of(cls, breakdown: Breakdown) -> Self:
        path, tiles = breakdown.path_us(), breakdown.lane_us(Lane.TILES)
        lanes, links = breakdown.lanes, breakdown.path.links
        kernels_us = float((links["end_ns"] - links["start_ns"])[lanes.in_kernels[links["row"]]].sum()) / 1e3
        times = {
            "streaming": path["tiles"] + path["in_flight"],
            "hand_overs": sum(
                path[key] for key in ("operands", "store", "data", "dependency", "result", "slot")
            ),
            "computing": path["compute"] - kernels_us,
            "kernels": kernels_us,
            "dispatch": path["dispatch"],
            "launches": path["launch"],
            "floor": breakdown.run.summary.floor_us,
            "outside": breakdown.outside_us,
            "gated": tiles["dependency"] + tiles["data"],
            "out_of_slots": tiles["slot"],
        }
        return cls(**{name: us / sum(path.values()) for name, us in times.items()})

    @property
    def slow_stream(self) -> float:
        """What loading tiles takes beyond the floor."""
        return max(self.streaming - self.floor, 0)
