"""The C++ that is generated for a program's ops: their constants, and the dispatch switch."""

import dataclasses

from vdcores.compiler.isa import Routine
from vdcores.graph.tensor import BF16, F32, I32

_TYPES = {BF16: "bf16", F32: "float", I32: "int"}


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
