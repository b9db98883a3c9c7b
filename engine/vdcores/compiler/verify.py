"""Checks on a program's bytes, made before every launch of it."""

import numpy as np

from vdcores.compiler.decode import Steps, decode, overlaps
from vdcores.compiler.isa import FRAME_UNIT, Flag, Opcode, Stream, frame_pitch
from vdcores.compiler.program import Program
from vdcores.errors import RunError
from vdcores.graph.tensor import Array

_WRITES = (Opcode.STORE, Opcode.STORE_TAGGED)
_PLAIN_READS = (Opcode.LOAD, Opcode.LOAD_TILES)


def verify(program: Program) -> None:
    """Raises RunError, naming a micro-op. Indices are taken at their limits, where addresses are largest."""
    symbols = program.symbols
    steps = decode(program, symbols.register_values({t: np.array(t.limit - 1) for t in symbols.registers}))
    for check in _in_bounds, _written_once, _read_after_written, _frames_match, _tiles_match:
        check(steps)


def _refuse(steps: Steps, culprits: Array, problem: str) -> None:
    if len(culprits):
        raise RunError(f"the program is invalid: {steps.describe(culprits[0])} {problem}")


def _in_bounds(steps: Steps) -> None:
    code, shared = steps.code, steps.program.shared
    unknown = code["opcode"] >= Opcode.COMPUTE + len(steps.program.symbols.routines)
    _refuse(steps, np.flatnonzero(unknown), "has an opcode that no routine stands for")
    sizes = np.array([buffer.size for buffer in steps.program.symbols.buffers])
    tagged = np.isin(code["opcode"], (Opcode.LOAD_TAGGED, Opcode.STORE_TAGGED))
    rows = code["rows"].astype(int)
    end = steps.address + (rows - 1) * code["pitch"] + (steps.size << tagged)
    moves = steps.stream != Stream.COMPUTE
    _refuse(steps, np.flatnonzero(moves & (end > sizes[code["buffer"]])), "goes past the end of its buffer")
    frame_end = code["frame"].astype(int) * FRAME_UNIT + rows * frame_pitch(steps.size)
    framed = moves & (steps.stream != Stream.TILES)
    _refuse(steps, np.flatnonzero(framed & (frame_end > shared.frame_bytes)), "goes past the end of its frame")
    _refuse(steps, np.flatnonzero(code["tile_bytes"] > shared.slot_bytes), "has tiles larger than a slot")


def _written_once(steps: Steps) -> None:
    writes = steps.extents(*_WRITES)
    for at in np.flatnonzero(writes["stop"][:-1] > writes["start"][1:])[:1]:
        _refuse(steps, writes["step"][at:], f"writes over {steps.describe(writes['step'][at + 1])}")
    reads = steps.extents(*_PLAIN_READS)
    first, stop = overlaps(writes, reads)
    for at in np.flatnonzero(stop > first)[:1]:
        _refuse(steps, reads["step"][at:], f"does not wait for {steps.describe(writes['step'][first[at]])}")


def _read_after_written(steps: Steps) -> None:
    """Every stream runs in order of rank, and waits only for lower ranks. So no wait is circular."""
    hand_overs = steps.hand_overs
    readers = np.repeat(np.arange(len(steps)), np.diff(hand_overs.starts))
    _refuse(steps, readers[~hand_overs.covered], "waits for data that no store writes")
    if len(readers):
        ranges = np.stack([hand_overs.first, hand_overs.stop], 1)
        distinct, which = np.unique(ranges @ [1 << 32, 1], return_index=True, return_inverse=True)[1:]
        ranks = np.append(steps.rank[hand_overs.writers], 0)
        latest = np.maximum.reduceat(ranks, ranges[distinct].ravel())[::2][which]
        _refuse(steps, readers[latest >= steps.rank[readers]], "waits for a store that comes after it")
    backwards = (np.diff(steps.lane) == 0) & (np.diff(steps.rank) < 0)
    _refuse(steps, np.flatnonzero(backwards), "runs ahead of a micro-op that it may depend on")


def _frames_match(steps: Steps) -> None:
    framed = [Stream.OPERANDS, Stream.STORE, *[Stream.TILES] * steps.program.coupled]
    for flag in Flag.FIRST, Flag.LAST:
        marked = (steps.code["flags"] & flag.value) > 0
        for stream in framed:
            _pair_with_compute(steps, marked, stream, [], "has no task on the other side of its frame")


def _tiles_match(steps: Steps) -> None:
    tile_bytes = steps.code["tile_bytes"]
    streamed = (tile_bytes > 0) & (steps.size > 0)
    problem = "does not agree with the other side of the ring on its tiles"
    _pair_with_compute(steps, streamed, Stream.TILES, [steps.size, tile_bytes], problem)


def _pair_with_compute(steps: Steps, chosen: Array, stream: Stream, columns: list[Array], problem: str) -> None:
    """The chosen steps of `stream` and of the compute stream must be alike, one for one."""
    ours, theirs = (np.flatnonzero(chosen & (steps.stream == side)) for side in (stream, Stream.COMPUTE))
    longer, both = max(ours, theirs, key=len), min(len(ours), len(theirs))
    differ = [column[ours[:both]] != column[theirs[:both]] for column in (steps.sm, steps.rank, *columns)]
    _refuse(steps, np.append(longer[:both][np.any(differ, 0)], longer[both:]), problem)
