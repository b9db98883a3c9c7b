"""A trace summed over time and over operators: what charts and tables show."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from vdcores.analysis.trace import Cause, Core, Trace
from vdcores.graph.tensor import Array


class Lane(IntEnum):
    """The rows of one SM: its virtual cores, with the load core's two flows apart."""

    TILES = 0
    OPERANDS = 1
    COMPUTE = 2
    STORE = 3


@dataclass(frozen=True)
class Lanes:
    """A trace as columns, sorted by SM, lane and start. Beside SPAN's fields it has `lane` and `operator`."""

    columns: dict[str, Array]
    operators: tuple[str, ...]  # what the `operator` column indexes
    sms: int
    duration_ns: int

    def select(self, lane: Lane, *names: str) -> list[Array]:
        rows = np.flatnonzero(self.columns["lane"] == lane)
        return [self.columns[name][rows] for name in names]


@dataclass(frozen=True)
class Activity:
    """Means over equal bins of time, as (lane, bin)."""

    bin_ns: float
    gb_s: Array  # a micro-op's bytes are spread evenly from its start to its end
    busy_sms: Array


@dataclass(frozen=True)
class Budget:
    """Microseconds on the mean SM."""

    busy_us: Array  # (lane, operator); loads that overlap each count in full
    waiting_us: Array  # (lane, operator, cause); a wait that micro-ops share counts once


def into_lanes(trace: Trace) -> Lanes:
    spans = trace.spans
    duration_ns = max(int(spans["end_ns"].max()), 1)
    lane = np.where(spans["core"] == Core.LOAD, spans["flow"] > 0, spans["core"] + 1).astype(np.uint8)
    row = spans["sm"].astype(np.int64) * len(Lane) + lane
    order = np.argsort(row * (duration_ns + 1) + spans["start_ns"], kind="stable")
    ordered = spans.take(order)
    columns = {name: ordered[name] for name in spans.dtype.names or ()}
    operators = {name: i for i, name in enumerate(dict.fromkeys(label.operator for label in trace.labels))}
    operator = np.array([operators[label.operator] for label in trace.labels])[columns["label"]]
    columns |= {"lane": lane[order], "operator": operator}
    return Lanes(columns, tuple(operators), int(columns["sm"][-1]) + 1, duration_ns)


def activity(lanes: Lanes, bins: int) -> Activity:
    bin_ns = lanes.duration_ns / bins
    gb_s, busy_sms = np.zeros((2, len(Lane), bins))
    for lane in Lane:
        sm, start, end, size = lanes.select(lane, "sm", "start_ns", "end_ns", "bytes")
        if lane is not Lane.COMPUTE:
            earlier = np.minimum(start, end - 1).clip(0)  # an instant's bytes count too
            later = np.maximum(end, 1)
            gb_s[lane] = _binned(earlier / bin_ns, later / bin_ns, size / (later - earlier), bins)
        uncovered = _first_uncovered(sm, start, end, lanes.duration_ns)
        busy_sms[lane] = _binned(uncovered / bin_ns, end / bin_ns, 1.0, bins)
    return Activity(bin_ns, gb_s, busy_sms)


def leading_operators(lanes: Lanes, bins: int, blur_ns: int = 0) -> tuple[Array, Array]:
    """For each bin, the operator that computes most, and the pass of its loop.

    A bin in which nothing computes goes to the operator that computes next, since it is being waited for.
    Each span is smeared by `blur_ns` on both sides, so that operators running side by side do not flicker.
    """
    start, end, operator, iteration = lanes.select(
        Lane.COMPUTE, "start_ns", "end_ns", "operator", "iteration"
    )
    share = (end - start) / (end - start + 2 * blur_ns).clip(1)
    start, end = (
        (time * bins / lanes.duration_ns).clip(0, bins) for time in (start - blur_ns, end + blur_ns)
    )
    most, leader, leader_pass = np.full(bins, 1e-6), np.zeros(bins, int), np.zeros(bins, int)
    for index in np.unique(operator):
        own = np.flatnonzero(operator == index)
        busy = _binned(start[own], end[own], share[own], bins)
        leads = busy > most
        passes = _binned(start[own], end[own], share[own] * iteration[own], bins)
        most[leads], leader[leads] = busy[leads], index
        leader_pass[leads] = np.rint(passes[leads] / busy[leads])
    computing = np.flatnonzero(most > 1e-6)
    if not computing.size:
        return leader, leader_pass
    following = computing[np.searchsorted(computing, np.arange(bins)).clip(max=computing.size - 1)]
    return leader[following], leader_pass[following]


def budget(lanes: Lanes) -> Budget:
    columns, shape = lanes.columns, (len(Lane), len(lanes.operators), len(Cause))
    cell = columns["lane"].astype(np.int64) * shape[1] + columns["operator"]
    busy = np.bincount(cell, columns["end_ns"] - columns["start_ns"], shape[0] * shape[1])
    waiting = np.zeros(np.prod(shape))
    same_row = (np.diff(columns["sm"], prepend=-1) == 0) & (np.diff(columns["lane"], prepend=0) == 0)
    previous_start = np.roll(columns["start_ns"], 1) * same_row
    for start, end, cause in (
        ("reached_ns", "turn_ns", "first_cause"),
        ("turn_ns", "start_ns", "second_cause"),
    ):
        waited = (columns[end] - np.maximum(columns[start], previous_start)).clip(0)
        waiting += np.bincount(cell * len(Cause) + columns[cause], waited, waiting.size)
    scale = 1e3 * lanes.sms
    return Budget(busy.reshape(shape[:2]) / scale, waiting.reshape(shape) / scale)


def _first_uncovered(sm: Array, start: Array, end: Array, duration_ns: int) -> Array:
    """Where each span stops overlapping the earlier ones of its SM, so that no time counts twice."""
    offset = sm.astype(np.int64) * duration_ns
    covered = np.maximum.accumulate(np.concatenate([[0], end + offset]))[:-1] - offset
    return np.clip(covered, start, end)


def _binned(start: Array, end: Array, height: Array | float, bins: int) -> Array:
    """The mean, in each bin, of a sum of boxes whose edges are given in bins."""
    steps = np.zeros(bins + 2)
    for edge, rise in ((start, height), (end, -height)):
        whole = edge.astype(np.int64)
        late = rise * (edge - whole)
        steps += np.bincount(whole, rise - late, bins + 2) + np.bincount(whole + 1, late, bins + 2)
    return np.cumsum(steps[:bins]).clip(0)
