"""The instruction set. `cuda/` gets its constants and structs from here, through a generated header."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any, TypeVar

import numpy as np

from vdcores.graph.tensor import Array
from vdcores.ops import Op
from vdcores.ops.base import COMPUTE_WARPS

Size = TypeVar("Size", int, Array)

OPERAND_WARPS = 6
WARPS = COMPUTE_WARPS + OPERAND_WARPS + 2  # and one each for the tile flow and the store core
MAX_FRAMES = 16
BULK_STORE_BYTES = 2048  # shorter rows leave sooner by ordinary stores
STARVING_TILES = 3  # a compute core with fewer landed tiles than this before it is short of data
MAX_PIECE_LOADS = 16
REGISTERS = 32  # lane r of each warp holds register r
NO_REGISTER = 255
MAX_OPERANDS = 6
MAX_COLUMNS = 2**16 - 1  # of an operand
ADDRESS_UNIT = 8
FRAME_UNIT = 16


class Stream(IntEnum):
    """The instruction streams of one SM. The load core has two, one for each flow."""

    TILES = 0
    OPERANDS = 1
    COMPUTE = 2
    STORE = 3


class Opcode(IntEnum):
    END = 0
    LOOP = 1  # go back `offset` instructions until the body has run `bytes` times
    SET = 2  # read `rows` registers, from `index` on, out of a buffer
    PASS = 3  # hand on a frame that this core has nothing to do for
    WAIT = 4  # poll for tagged words, and keep nothing: a dependency, not a micro-op
    LOAD_TILES = 5  # bulk copies into the ring of slots
    LOAD = 6  # a bulk copy of each row into the frame
    LOAD_TAGGED = 7  # poll for tagged words, and put their values in the frame
    STORE = 8
    STORE_TAGGED = 9
    COMPUTE = 10  # COMPUTE + n runs the program's nth routine


POLLS = (Opcode.WAIT, Opcode.LOAD_TAGGED)
TAGGED_MOVES = (*POLLS, Opcode.STORE_TAGGED)


class Flag(IntFlag):
    FIRST = 1  # of its task in this stream: wait for the frame
    LAST = 2  # hand the frame on
    SYNC = 4  # reads what an earlier compute instruction wrote: the compute warps meet first
    GATE = 8  # the two flows meet: the task's tiles wait behind its operands
    MORE = 16  # the next compute instruction brings more tiles for the same accumulators
    BOOST = 32  # one more tile may be in flight while the compute core is short of data


class Await(IntEnum):
    """What a virtual core can be stuck on, from cause to consequence."""

    TAG = 1
    OPERANDS = 2
    TILE = 3
    RESULT = 4
    FRAME = 5
    SLOT = 6
    GATE = 7


# A move's address is buffer + (offset + iteration * loop_stride) * ADDRESS_UNIT + reg[index] * stride.
# A run of tiles has `bytes`, less as many as reg[length] * stride is short of `pitch`. The compute
# instruction that takes the run says the same.
INSTRUCTION = np.dtype(
    [
        ("opcode", "u1"),
        ("flags", "u1"),
        ("index", "u1"),
        ("length", "u1"),
        ("rows", "u1"),
        ("in_flight", "u1"),  # how many tiles the SM may be loading at once
        ("first_warp", "u1"),  # the warps of the operand flow that share a load
        ("warps", "u1"),
        ("buffer", "u2"),
        ("frame", "u2"),  # where in the frame a move's data, or an op's scratch, lies; in FRAME_UNITs
        ("bytes", "u4"),  # of one row, tags not counted; or of a run of tiles
        ("offset", "u4"),  # of a compute instruction: the first column that it makes
        ("loop_stride", "u4"),
        ("stride", "u4"),
        ("tile_bytes", "u4"),
        ("pitch", "u4"),  # of other moves: bytes between rows in device memory
        ("releases", "u1"),  # a bit for each operand warp that has no more to load for this task
        ("piece_loads", "u1"),  # a tagged row is polled in pieces of this many 16-byte loads a lane
        ("pieces", "u2"),
        ("operand_frame", "u2", MAX_OPERANDS),
        ("operand_columns", "u2", MAX_OPERANDS),
    ]
)
assert INSTRUCTION.itemsize == 64


def instructions(rows: list[dict[str, Any]]) -> Array:
    """Instructions from their fields. NumPy refuses a value that does not fit its field."""
    made = np.zeros(len(rows), INSTRUCTION)
    for name in INSTRUCTION.names or ():
        if made[name].ndim > 1:
            values = [[*row.get(name, ()), *[0] * MAX_OPERANDS][:MAX_OPERANDS] for row in rows]
            made[name] = np.array(values, made[name].dtype).reshape(-1, MAX_OPERANDS)
        else:
            absent = NO_REGISTER if name in ("index", "length") else 0
            made[name] = np.array([row.get(name, absent) for row in rows], made[name].dtype)
    return made


def run_bytes(code: Array, registers: Array) -> Array:
    """`registers` has an entry for every byte value, so that NO_REGISTER reads as 0."""
    short = (code["pitch"] - registers[code["length"]] * code["stride"]) * (code["tile_bytes"] > 0)
    return code["bytes"] - np.clip(short, 0, code["bytes"])


def micro_op_counts(code: Array, sizes: Array) -> Array:
    """One for each tile of a run. A compute instruction is a micro-op even when its run is empty."""
    tiles = np.where(code["tile_bytes"] > 0, -(-sizes // np.maximum(code["tile_bytes"], 1)), 1)
    return np.maximum(tiles, code["opcode"] >= Opcode.COMPUTE) * (code["opcode"] > Opcode.WAIT)


def frame_pitch(row_bytes: Size) -> Size:
    """Bytes between rows in a frame. The extra 64 put two sequences' `mma` operands in different banks."""
    return (row_bytes + 127) // 128 * 128 + 64


@dataclass(frozen=True)
class Routine:
    """One case of the compute core's dispatch switch: an op, and the types of its operands."""

    op: Op
    dtypes: tuple[np.dtype[Any], ...]
    rows: int
    results: int  # how many operands, the first ones, it writes
    vectors: tuple[bool, ...]  # which operands have one row that serves all sequences
    streams: bool

    def operands(self, one: Array) -> list[tuple[int, int, int, np.dtype[Any]]]:
        """An instruction's operands: offset in the frame, rows, columns and type."""
        fields = zip(one["operand_frame"].tolist(), one["operand_columns"].tolist(), strict=True)
        return [
            (at * FRAME_UNIT, 1 if vector else self.rows, columns, dtype)
            for (at, columns), dtype, vector in zip(fields, self.dtypes, self.vectors, strict=False)
        ]
