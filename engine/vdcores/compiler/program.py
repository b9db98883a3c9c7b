"""A program: the bytes that both back ends run, and what it takes to read them."""

from dataclasses import dataclass

import numpy as np

from vdcores.compiler.isa import INSTRUCTION
from vdcores.compiler.micrograph import Symbols
from vdcores.graph.tensor import Array

# Beside each instruction, for people: no back end's behaviour depends on it. An instruction that was
# expanded from a loop or a run of tiles says which pass and tile it is.
NOTE = np.dtype([("label", "i4"), ("iteration", "i4"), ("tile", "i4")])

LAUNCH = np.dtype([("entry", "i4"), ("iteration", "i4")])


@dataclass(frozen=True)
class SharedMemory:
    """One SM's shared memory: barriers, then cached instructions, then frames, then slots."""

    code_at: int
    frames_at: int
    frames: int
    frame_bytes: int
    slots_at: int
    slots: int
    slot_bytes: int

    @property
    def caches_code(self) -> bool:
        return self.frames_at > self.code_at

    @property
    def total_bytes(self) -> int:
        return self.slots_at + self.slots * self.slot_bytes


@dataclass(frozen=True)
class Program:
    code: bytes
    entries: Array  # [entry, SM]: where each of the four streams starts, and where the last one ends
    launches: Array  # of LAUNCH, in order
    shared: SharedMemory
    symbols: Symbols
    notes: Array  # of NOTE
    micro_ops: int
    dependencies: int
    resolved: dict[str, int | str | bool]  # what each `auto` came to

    @property
    def instructions(self) -> Array:
        return np.frombuffer(self.code, INSTRUCTION)

    @property
    def sms(self) -> int:
        return self.entries.shape[1]

    @property
    def program_bytes(self) -> int:
        return len(self.code)
