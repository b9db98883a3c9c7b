"""Cutting the stages of one level into tasks, so that together they fill the SMs once."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np

from vdcores.compiler.fuse import Stage
from vdcores.compiler.isa import MAX_COLUMNS
from vdcores.compiler.task import Task
from vdcores.errors import InputError
from vdcores.ops.base import Fusion, Region, Stream

_PLAIN_COLUMNS = 256  # a task that streams nothing gets at least a column for each compute thread
_RESULT_BYTES = 32 * 1024  # of frame, beyond what the smallest task of its stage needs
_RUN_BYTES = 2**30  # that one task may stream

MAX_TASKS = 100_000  # in the rolled graph

MakeTask = Callable[[Stage, Region], Task]


def cut_level(stages: list[Stage], sms: int, tile_bytes: Mapping[str, int], make: MakeTask) -> list[Task]:
    return [
        task
        for stage, share in zip(stages, sm_shares(stages, sms), strict=True)
        for task in _cut(stage, share, _streamed_bytes(stage), tile_bytes[stage.root.name], make)
    ]


def sm_shares(stages: list[Stage], sms: int) -> list[int]:
    """Stages get SMs in proportion to the bytes that they stream."""
    bounds = np.cumsum([0, *(max(_streamed_bytes(stage), 1) for stage in stages)], dtype=float)
    return np.maximum(np.diff(np.round(bounds * sms / bounds[-1])), 1).astype(int).tolist()


def _streamed_bytes(stage: Stage) -> int:
    whole = [(n, Region(range(1), range(n.output.columns))) for n in stage.nodes]
    accesses = [access for node, region in whole for access in node.op.reads(node.inputs, region)]
    return sum(a.layout.size(a.tensor) for a in accesses if isinstance(a, Stream))


def _cut(stage: Stage, share: int, streamed_bytes: int, tile_bytes: int, make: MakeTask) -> list[Task]:
    op, (rows, columns) = stage.root.op, stage.root.output.shape
    if op.one_unit_a_task:
        cuts = list(pairwise(range(0, columns + 1, op.unit)))
        return [make(stage, Region(range(r, r + 1), range(*cut))) for r in range(rows) for cut in cuts]

    reduces = op.fusion is Fusion.CONSUMER  # a few result columns stand for many input columns
    unit = op.unit if reduces else math.lcm(op.unit, 8)
    units = -(-columns // unit)

    def task(first: int, stop: int) -> Task:
        return make(stage, Region(range(rows), range(first * unit, min(stop * unit, columns))))

    smallest = task(0, 1)
    if smallest.widest > MAX_COLUMNS:
        raise InputError(
            f"'{stage.root.name}' reads rows of {smallest.widest} columns; the limit is {MAX_COLUMNS}"
        )
    if not streamed_bytes and not reduces:  # then the task's own part of the result is its tile
        tiles = -(-rows * columns * stage.root.output.dtype.itemsize // tile_bytes)
        tasks = min(units, max(tiles, min(share, -(-columns // _PLAIN_COLUMNS))))
        if tasks > MAX_TASKS:
            raise InputError(
                f"'{stage.root.name}' makes {tasks:,} tiles, over {MAX_TASKS:,}; use a larger granularity"
            )
        step = -(-units // tasks)
        return [task(first, first + step) for first in range(0, units, step)]
    count = min(units, share)
    while count < units and (
        streamed_bytes > count * _RUN_BYTES
        or task(0, -(-units // count)).frame_bytes > smallest.frame_bytes + _RESULT_BYTES
    ):
        count = min(units, 2 * count)
    return [task(*cut) for cut in pairwise(units * part // count for part in range(count + 1))]
