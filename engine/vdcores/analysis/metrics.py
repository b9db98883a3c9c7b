"""The headline figures of a step."""

import numpy as np

from vdcores.analysis.trace import Core, Trace
from vdcores.compiler.decode import Steps
from vdcores.compiler.isa import Opcode, Stream
from vdcores.graph.tensor import Array


def union_length(starts: Array, stops: Array) -> int:
    """How much of the number line the intervals cover. Starts and stops can be sorted apart for this."""
    starts, stops = np.sort(starts), np.sort(stops)
    return int((stops - np.maximum(starts, np.append(starts[:1], stops[:-1]))).sum())


def overlap(trace: Trace) -> float:
    """The share of compute-busy time during which a load or store on the same SM is busy."""
    spans = trace.spans
    shift = spans["sm"].astype(np.int64) * (spans["end_ns"].max() + 1)  # SMs end to end on one line
    starts, stops, computes = spans["start_ns"] + shift, spans["end_ns"] + shift, spans["core"] == Core.COMPUTE
    computing, moving = (union_length(starts[part], stops[part]) for part in (computes, ~computes))
    return (computing + moving - union_length(starts, stops)) / max(computing, 1)


def bytes_moved(steps: Steps) -> int:
    """Each byte of weights, cache, inputs and outputs once. Values between tasks can stay in L2."""
    extents = steps.extents(Opcode.LOAD_TILES, Opcode.LOAD, Opcode.STORE)
    return union_length(extents["start"], extents["stop"])


def critical_path_us(steps: Steps, trace: Trace) -> float:
    """The longest chain of busy time through dependent tasks: the step's time if no core or slot were shared.

    A task adds its slowest operand load, all its compute micro-ops, and its stores. Tiles depend on nothing,
    so they are taken to be there.
    """
    busy = np.append(0, np.cumsum(trace.spans["end_ns"] - trace.spans["start_ns"]))
    busy = np.diff(busy[np.append(0, np.cumsum(steps.micro_ops))])
    task = np.unique(steps.task, return_inverse=True)[1]
    loads = steps.stream == Stream.OPERANDS
    after_loads = np.bincount(task, busy * (steps.stream >= Stream.COMPUTE))

    over = steps.hand_overs
    readers = np.repeat(np.arange(len(steps)), np.diff(over.starts))
    arrival, finish = np.zeros(len(steps)), np.zeros(len(after_loads))
    ranks = np.unique(steps.rank)
    for rows, loaded in zip(_by_rank(steps.rank[readers], ranks), _by_rank(steps.rank, ranks), strict=True):
        if len(rows):
            low, high = over.first[rows].min(), over.stop[rows].max()
            writers = np.append(finish[task[over.writers[low:high]]], 0)
            bounds = np.stack([over.first[rows], over.stop[rows]], 1) - low
            np.maximum.at(arrival, readers[rows], np.maximum.reduceat(writers, bounds.ravel())[::2])
        loaded = loaded[loads[loaded]]
        np.maximum.at(finish, task[loaded], arrival[loaded] + busy[loaded] + after_loads[task[loaded]])
    return float(finish.max()) / 1e3


def _by_rank(values: Array, ranks: Array) -> list[Array]:
    order = np.argsort(values, kind="stable")
    return np.split(order, np.searchsorted(values[order], ranks[1:]))
