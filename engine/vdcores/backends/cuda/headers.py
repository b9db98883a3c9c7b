"""The C++ that is generated from the Python side: the instruction set, and a program's dispatch switch."""

import dataclasses
from enum import Enum
from typing import Any

import numpy as np

from vdcores.compiler import isa
from vdcores.compiler.isa import Routine
from vdcores.compiler.program import SharedMemory
from vdcores.graph.tensor import BF16, F32, I32
from vdcores.ops import base

# The kernel's one argument.
_POINTERS = {
    "code": "const Instruction",
    "entry": "const u32",  # [SM]: where each stream starts, and where the last one ends
    "buffers": "const u64",
    "trace": "uint4",
    "trace_starts": "const u32",  # [SM, stream]
    "abort": "u32",  # the flag, then the time at which a task last ended
    "stalls": "u64",  # [SM, warp], in host memory: 8 bits of Await, 24 of iteration and 32 of pc
}
_NUMBERS = (*(field.name for field in dataclasses.fields(SharedMemory)), "iteration", "tag", "deadline_ns")
ARGUMENT = np.dtype([(name, "u8") for name in _POINTERS] + [(name, "u4") for name in _NUMBERS])

_CONSTANTS = {
    isa: (
        "OPERAND_WARPS",
        "WARPS",
        "MAX_FRAMES",
        "STARVING_TILES",
        "BULK_STORE_BYTES",
        "MAX_PIECE_LOADS",
        "ADDRESS_UNIT",
        "FRAME_UNIT",
    ),
    base: ("COMPUTE_WARPS", "EXCHANGE_BYTES", "SUMS_AT_ONCE"),
}
_TYPES = {BF16: "bf16", F32: "float", I32: "int"}


def isa_header() -> str:
    constants = [
        f"constexpr int {n} = {getattr(module, n)};" for module, names in _CONSTANTS.items() for n in names
    ]
    enums = {"STREAM": isa.Stream, "OP": isa.Opcode, "FLAG": isa.Flag, "AWAIT": isa.Await}
    return "\n".join(
        [
            '#pragma once\n#include "ptx.cuh"',
            *constants,
            f"constexpr int STREAMS = {len(isa.Stream)};",
            *(_enum(prefix, members) for prefix, members in enums.items()),
            _struct("alignas(16) Instruction", isa.INSTRUCTION),
            _struct("Launch", ARGUMENT),
        ]
    )


def routines_header(routines: tuple[Routine, ...]) -> str:
    """Only numbers and the names of op classes reach the source, never a user's text."""
    modules = sorted({type(routine.op).__module__.rpartition(".")[2] for routine in routines})
    cases = [
        f"CASE({n}, {type(routine.op).__name__}<Constants{n}>, {routine.rows}, {int(routine.streams)})"
        for n, routine in enumerate(routines)
    ]
    return "\n".join(
        [
            *(f'#include "ops/{module}.cuh"' for module in modules),
            *(_constants(number, routine) for number, routine in enumerate(routines)),
            f"#define FOR_EACH_ROUTINE(CASE) {' '.join(cases)}\n",
        ]
    )


def _constants(number: int, routine: Routine) -> str:
    members = [f"using T{at} = {_TYPES[dtype]};" for at, dtype in enumerate(routine.dtypes)]
    for field in dataclasses.fields(routine.op):
        kind, value = field.type, getattr(routine.op, field.name)
        assert kind in (bool, int, float) and isinstance(kind, type)
        members.append(f"static constexpr {kind.__name__} {field.name} = {str(kind(value)).lower()};")
    return f"struct Constants{number} {{ {' '.join(members)} }};"


def _enum(prefix: str, members: type[Enum]) -> str:
    values = ", ".join(f"{prefix}_{name} = {member.value}" for name, member in members.__members__.items())
    return f"enum {members.__name__} : u32 {{ {values} }};"


def _struct(name: str, dtype: np.dtype[Any]) -> str:
    members = []
    for field in dtype.names or ():
        kind = (
            f"{_POINTERS[field]}*"
            if dtype is ARGUMENT and field in _POINTERS
            else f"u{8 * dtype[field].base.itemsize}"
        )
        members.append(f"{kind} {field}{''.join(f'[{size}]' for size in dtype[field].shape)};")
    size_check = f"static_assert(sizeof({name.split()[-1]}) == {dtype.itemsize});"
    return f"struct {name} {{ {' '.join(members)} }};\n{size_check}"
