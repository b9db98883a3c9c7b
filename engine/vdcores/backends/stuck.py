"""The error for a program that cannot go on."""

from dataclasses import dataclass

import numpy as np

from vdcores.compiler.decode import Steps
from vdcores.compiler.isa import Await
from vdcores.errors import RunError

_AWAITED = {
    Await.TAG: "another task to store that data",
    Await.CHOICE: "the router to choose its weights",
    Await.TILE: "a tile that the load core never brought",
    Await.OPERANDS: "the operands of its task",
    Await.RESULT: "the compute core to finish its task",
    Await.FRAME: "a free frame",
    Await.SLOT: "a free slot",
    Await.GATE: "the other flow of its load core",
}


@dataclass(frozen=True)
class Stall:
    pc: int
    iteration: int
    awaited: Await


def stuck_error(steps: Steps, stalls: list[Stall]) -> RunError:
    """One stall soon holds up every core. The cause is the one in the earliest task, and earliest in it."""
    keys = steps.pc << 32 | steps.iteration
    order = np.argsort(keys)
    stalled = order[
        np.searchsorted(keys[order], [stall.pc << 32 | stall.iteration for stall in stalls], "right") - 1
    ]
    ranks = np.argsort(steps.task_order)[steps.task[stalled]]
    awaited = np.array([stall.awaited for stall in stalls])
    first = np.lexsort((awaited, ranks, awaited >= Await.FRAME))[0]
    others = f". {len(stalls) - 1} others were waiting too" if len(stalls) > 2 else ""
    return RunError(
        f"the program is stuck: {steps.describe(stalled[first])} waited for "
        f"{_AWAITED[stalls[first].awaited]}{others}"
    )
