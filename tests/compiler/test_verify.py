"""Each way of breaking a valid program is caught, by name."""

import pytest
from tests.workloads import compiled, edited, find, small_decoder

from vdcores.compiler.isa import Flag, Opcode
from vdcores.compiler.verify import verify
from vdcores.errors import RunError

PROGRAM = compiled(small_decoder(), sms=5, mode="coupled")


def without(flag):
    return lambda one: {"flags": one["flags"] & (~flag).value}


@pytest.mark.parametrize(
    ("opcode", "operator", "change", "message"),
    [
        (
            "load_tagged",
            "down",
            lambda _: {"opcode": Opcode.LOAD},
            "'down' .* does not wait for store_tagged of 'silu'",
        ),
        (
            "linear",
            "gate",
            without(Flag.SYNC),
            "linear in 'gate' .* does not wait for rms_norm in 'mlp_norm'",
        ),
        ("linear", "down", without(Flag.FIRST), "no task on the other side of its frame"),
        ("load_tiles", "down", without(Flag.GATE), "waits at a gate"),
        ("store_tagged", "silu", lambda _: {"bytes": 8}, "'down' .* waits for data that no store writes"),
        (
            "store_tagged",
            "silu",
            lambda _: {"loop_stride": 0},
            "'silu' .* writes over store_tagged of 'silu'",
        ),
        (
            "load_tiles",
            "up",
            lambda one: {"offset": one["offset"] + 2**20},
            "'up' .* past the end of its buffer",
        ),
        (
            "load",
            "embed",
            lambda one: {"stride": one["stride"] + 16},
            "'embed' .* past the end of its buffer",
        ),
        ("load_tiles", "up", lambda _: {"bytes": 512}, "does not agree with the other side of the ring"),
        ("load_tiles", "up", lambda _: {"tile_bytes": 2**17}, "tiles larger than a slot"),
        ("load", "mlp_norm", lambda _: {"frame": 0}, "'mlp_norm' .* writes over"),
        ("load", "mlp_norm", lambda _: {"frame": 2**15}, "past the end of its frame"),
        ("add", "mlp_add", lambda _: {"opcode": 200}, "an opcode that no routine stands for"),
    ],
)
def test_a_broken_instruction(opcode, operator, change, message):
    pc = find(PROGRAM, opcode, operator)
    with pytest.raises(RunError, match=message):
        verify(edited(PROGRAM, pc, **change(PROGRAM.instructions[pc])))


def test_a_circular_wait():
    pc = find(PROGRAM, "load_tagged", "o")
    later = PROGRAM.instructions[find(PROGRAM, "load_tagged", "down")]
    circular = edited(PROGRAM, pc, buffer=later["buffer"], loop_stride=later["loop_stride"])
    with pytest.raises(RunError, match=r"waits for store_tagged .* which cannot run before it"):
        verify(circular)
