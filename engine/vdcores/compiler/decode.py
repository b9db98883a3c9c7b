"""Reading a program's bytes back: every instruction that one step runs, with its loops unrolled.

The verifier, the simulator and the reader of device traces all start here.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vdcores.compiler import isa
from vdcores.compiler.isa import ADDRESS_UNIT, Flag, Opcode, Stream
from vdcores.compiler.program import Program
from vdcores.graph.tensor import Array

_BUFFER_SHIFT = 40  # addresses of different buffers never meet once the buffer's number is put above them

EXTENT = np.dtype([("step", "i8"), ("start", "i8"), ("stop", "i8")])


def ramp(counts: Array) -> Array:
    """0, 1, ..., count - 1 for each count in turn."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


@dataclass(frozen=True)
class Steps:
    """Columns with a row for each load, compute or store instruction run, by SM, stream and order."""

    program: Program
    pc: Array
    lane: Array  # SM * 4 + stream
    launch: Array
    iteration: Array
    registers: Array

    def __len__(self) -> int:
        return len(self.pc)

    @cached_property
    def code(self) -> Array:
        return self.program.instructions[self.pc]

    @cached_property
    def sm(self) -> Array:
        return self.lane // len(Stream)

    @cached_property
    def stream(self) -> Array:
        return self.lane % len(Stream)

    @cached_property
    def launch_starts(self) -> Array:
        """[lane, launch]: its first step. A last column holds the ends of the lanes."""
        launches = len(self.program.launches)
        keys = np.arange(self.program.sms * len(Stream))[:, None] * launches + np.arange(launches + 1)
        return np.searchsorted(self.lane * launches + self.launch, keys)

    @cached_property
    def frame(self) -> Array:
        """How many tasks this stream has finished in this launch before the step."""
        last = (self.code["flags"] & Flag.LAST.value) > 0
        before = np.cumsum(last) - last
        return before - before[self.launch_starts[self.lane, self.launch]]

    @cached_property
    def task(self) -> Array:
        """The same number for the steps that share a frame."""
        return (self.launch * (self.frame.max() + 1) + self.frame) * self.program.sms + self.sm

    @cached_property
    def rank(self) -> Array:
        """Counts the levels of the unrolled graph: a step depends only on lower ranks, and on its own task."""
        notes = self.program.notes[self.pc]
        iterations, levels = self.iteration.max() + 1, notes["level"].max() + 1
        return (notes["block"] * iterations + self.iteration) * levels + notes["level"]

    @cached_property
    def address(self) -> Array:
        """Of a move, in bytes from the start of its buffer."""
        code = self.code
        fixed = (code["offset"] + self.iteration * code["loop_stride"]) * ADDRESS_UNIT
        return fixed + self.registers[code["index"]] * code["stride"]

    @cached_property
    def size(self) -> Array:
        return isa.run_bytes(self.code, self.registers)

    @cached_property
    def micro_ops(self) -> Array:
        return isa.micro_op_counts(self.code, self.size)

    def extents(self, *opcodes: Opcode) -> Array:
        """The device memory that these moves touch: an EXTENT for each row, by start address."""
        moves = np.flatnonzero(np.isin(self.code["opcode"], opcodes) & (self.size > 0))
        rows = self.code["rows"][moves].astype(int)
        step = np.repeat(moves, rows)
        code = self.code[step]
        start = (code["buffer"].astype(int) << _BUFFER_SHIFT) + self.address[step] + ramp(rows) * code["pitch"]
        tagged = np.isin(code["opcode"], (Opcode.LOAD_TAGGED, Opcode.STORE_TAGGED))
        extents = np.asarray(np.rec.fromarrays([step, start, start + (self.size[step] << tagged)], dtype=EXTENT))
        return extents[np.argsort(start, kind="stable")]

    @cached_property
    def hand_overs(self) -> "HandOvers":
        writes, reads = self.extents(Opcode.STORE_TAGGED), self.extents(Opcode.LOAD_TAGGED)
        reads = reads[np.argsort(reads["step"], kind="stable")]
        first, stop = overlaps(writes, reads)
        written = np.append(0, np.cumsum(writes["stop"] - writes["start"]))
        padded = np.append(writes, np.zeros(1, EXTENT))
        outside = np.maximum(reads["start"] - padded["start"][first], 0)
        outside += np.maximum(padded["stop"][stop - 1] - reads["stop"], 0)
        covered = (stop > first) & (written[stop] - written[first] - outside == reads["stop"] - reads["start"])
        starts = np.searchsorted(reads["step"], np.arange(len(self) + 1))
        return HandOvers(writes["step"].copy(), starts, first, stop, covered)

    def describe(self, step: int) -> str:
        """Names a micro-op for an error message."""
        return describe(self.program, self.pc[step], self.sm[step], self.iteration[step])


@dataclass(frozen=True)
class HandOvers:
    """Step s reads rows `starts[s]:starts[s + 1]`, and row r is written by `writers[first[r]:stop[r]]`."""

    writers: Array
    starts: Array
    first: Array
    stop: Array
    covered: Array  # by row: whether all of it is written


def overlaps(writes: Array, reads: Array) -> tuple[Array, Array]:
    """For each read, the range of the sorted, disjoint writes that it meets."""
    return np.searchsorted(writes["stop"], reads["start"], "right"), np.searchsorted(writes["start"], reads["stop"])


def describe(program: Program, pc: int, sm: int, iteration: int) -> str:
    where = f"instruction {pc}, pass {iteration}, SM {sm}"
    if program.notes["label"][pc] < 0:
        return where
    label = program.symbols.labels[program.notes["label"][pc]]
    tensor = f" of '{label.tensor.replace('{layer}', str(iteration))}'" if label.tensor else ""
    return f"{label.opcode}{tensor} in '{label.operator}' ({where})"


def decode(program: Program, registers: Array | None = None) -> Steps:
    """`registers` comes from `Symbols.register_values`; by default the indices have their first values."""
    entries = [_unroll(program.instructions, starts) for starts in program.entries]
    parts = [
        (pc, lane, np.full(len(pc), number), iteration + first)
        for number, (entry, first) in enumerate(program.launches.tolist())
        for pc, lane, iteration in [entries[entry]]
    ]
    pc, lane, launch, iteration = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(lane, kind="stable")
    registers = program.symbols.register_values() if registers is None else registers
    return Steps(program, pc[order], lane[order], launch[order], iteration[order], registers)


def _unroll(code: Array, starts: Array) -> tuple[Array, Array, Array]:
    """The instruction, lane and iteration of each step that one entry point runs."""
    pc = np.arange(starts[0, 0], starts[-1, -1])
    body_start, passes = pc.copy(), np.ones(len(pc), int)
    for loop in pc[code["opcode"][pc] == Opcode.LOOP]:
        body = slice(loop - code["offset"][loop] - pc[0], loop - pc[0])
        body_start[body], passes[body] = pc[body.start], code["bytes"][loop]
    passes[code["opcode"][pc] <= Opcode.SET] = 0
    pc, body_start, iteration = np.repeat(pc, passes), np.repeat(body_start, passes), ramp(passes)
    order = np.lexsort((pc, iteration, body_start))
    lane = np.searchsorted(starts[:, :-1].ravel(), pc[order], "right") - 1
    return pc[order], lane, iteration[order]
