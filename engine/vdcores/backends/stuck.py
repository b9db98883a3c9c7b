"""The error for a program that cannot go on."""

from dataclasses import dataclass

from vdcores.compiler.decode import describe
from vdcores.compiler.isa import Await
from vdcores.compiler.program import Program
from vdcores.errors import RunError

_AWAITED = {
    Await.TAG: "another task to store that data",
    Await.COPY: "its own copy to land",
    Await.TILE: "a tile that the load core never brought",
    Await.OPERANDS: "the operands of its task",
    Await.RESULT: "the compute core to finish its task",
    Await.FRAME: "a free frame",
    Await.SLOT: "a free slot",
}


@dataclass(frozen=True)
class Stall:
    sm: int
    pc: int
    iteration: int
    awaited: Await


def stuck_error(program: Program, stalls: list[Stall]) -> RunError:
    """One stall soon holds up every core. The cause is the one earliest in the graph, and in its task."""

    def order(stall: Stall) -> tuple[int, ...]:
        note = program.notes[stall.pc]
        return stall.awaited >= Await.FRAME, note["block"], stall.iteration, note["level"], stall.awaited

    first = min(stalls, key=order)
    return RunError(
        f"the program is stuck: {describe(program, first.pc, first.sm, first.iteration)} waited for "
        f"{_AWAITED[first.awaited]}. {len(stalls) - 1} others were waiting too"
    )
