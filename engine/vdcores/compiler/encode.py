"""Schedule to Program: four instruction streams for each SM, with loops kept as loops."""

import numpy as np

from vdcores.compiler import isa, shared_memory, signals
from vdcores.compiler.isa import NO_REGISTER, OPERAND_WARPS, Flag, Opcode, Stream
from vdcores.compiler.place import Schedule
from vdcores.compiler.program import LAUNCH, NOTE, Program
from vdcores.graph.tensor import Array
from vdcores.settings import Settings

# An instruction on its way into a program. Lines are sorted by their first fields, in this order.
_LINE = np.dtype(
    [
        ("lane", "i8"),  # (entry * SMs + SM) * 4 + stream
        ("block", "i4"),
        ("part", "u1"),
        ("order", "i8"),
        ("task", "i4"),
        ("label", "i4"),
        ("code", isa.INSTRUCTION),
    ]
)
_BEFORE, _BODY, _AFTER = range(3)


def encode(schedule: Schedule, settings: Settings, shared_bytes: int) -> Program:
    graph = schedule.graph
    task_entry, launches = _launches(schedule, settings.mode == "kernels")
    lanes = (launches["entry"].max() + 1) * schedule.sms * len(Stream)
    body = _body(schedule, task_entry)
    _set_flags(body, schedule.task_gated | (settings.mode == "coupled"))
    passes = graph.passes if settings.mode != "kernels" else np.ones_like(graph.passes)
    ends = _control(Opcode.END, np.arange(lanes), len(passes), _AFTER)
    lines = _sorted(np.concatenate([body, *_register_reads(schedule, body), _loops(body, passes), ends]))

    starts = np.searchsorted(lines["lane"], np.arange(lanes + 1)).astype(np.uint32)
    entries = np.lib.stride_tricks.sliding_window_view(starts, len(Stream) + 1)[:: len(Stream)]
    entries = np.ascontiguousarray(entries).reshape(-1, schedule.sms, len(Stream) + 1)
    code, notes = lines["code"], np.zeros(len(lines), NOTE)
    notes["label"] = lines["label"]

    shared = shared_memory.plan(schedule, int(np.ptp(entries, axis=-1).max()) * code.itemsize, settings, shared_bytes)
    loads = code["opcode"] == Opcode.LOAD_TILES
    code["warps"][loads] = shared_memory.tiles_in_flight(code["tile_bytes"][loads], settings, shared.slots)
    resolved: dict[str, int | str | bool] = {
        "granularity": settings.granularity or shared_memory.TILE_BYTES,
        "in_flight": int((code["warps"] * code["tile_bytes"])[loads].max(initial=0)),
        "buffer": shared.slots * shared.slot_bytes,
        "instruction_cache": shared.caches_code,
        "weights": "bf16",
        "sms": schedule.sms,
    }
    sizes = graph.micro_ops, graph.dependencies
    return Program(code.tobytes(), entries, launches, shared, graph.symbols, notes, *sizes, resolved)


def _launches(schedule: Schedule, one_a_level: bool) -> tuple[Array, Array]:
    """Each task's entry point, and the launches that make a step."""
    tasks = schedule.graph.tasks
    if not one_a_level:
        return np.zeros(len(tasks), int), np.zeros(1, LAUNCH)
    levels, task_entry = np.unique(np.stack([tasks["block"], tasks["level"]], 1), axis=0, return_inverse=True)
    launches = [
        (entry, iteration)
        for block, passes in enumerate(schedule.graph.passes)
        for iteration in range(passes)
        for entry in np.flatnonzero(levels[:, 0] == block)
    ]
    return task_entry, np.array(launches, LAUNCH)


def _body(schedule: Schedule, task_entry: Array) -> Array:
    """The instructions of the tasks, in program order. Each frame goes by all three cores."""
    graph = schedule.graph
    code = signals.with_syncs(graph)
    signals.assign_warps(code, graph)
    absent = np.ones((len(graph.tasks), len(Stream)), bool)
    absent[graph.runs["task"], graph.runs["stream"]] = absent[:, Stream.TILES] = False
    bare, bare_stream = np.nonzero(absent)
    task, stream = np.append(graph.runs["task"], bare), np.append(graph.runs["stream"], bare_stream)

    lines = _control(Opcode.PASS, (task_entry * schedule.sms + schedule.task_sm)[task] * len(Stream) + stream, 0, _BODY)
    lines["code"]["releases"] = 2**OPERAND_WARPS - 1
    lines["code"][: len(code)], lines["label"][: len(code)] = code, graph.runs["label"]
    lines["block"], lines["order"], lines["task"] = graph.tasks["block"][task], schedule.task_order[task], task
    return _sorted(lines)


def _set_flags(body: Array, task_gated: Array) -> None:
    stream, flags = body["lane"] % len(Stream), body["code"]["flags"]
    new = (np.diff(body["task"]) != 0) | (np.diff(body["lane"]) != 0)
    first, last, tiles = np.append(True, new), np.append(new, True), stream == Stream.TILES
    flags[first & ~tiles] |= Flag.FIRST.value
    flags[last & ~tiles] |= Flag.LAST.value
    gated = task_gated[body["task"]] & np.isin(body["task"], body["task"][tiles])
    flags[gated & (first & tiles | (stream == Stream.OPERANDS))] |= Flag.GATE.value


def _register_reads(schedule: Schedule, body: Array) -> list[Array]:
    """Only where they are used: the first weights must not wait for a read that they do not need."""
    symbols, reads = schedule.graph.symbols, []
    register = np.minimum(body["code"]["index"], body["code"]["length"])
    for tensor, first in symbols.registers.items():
        users = body[(register >= first) & (register < min(first + tensor.columns, NO_REGISTER))]
        users = users[np.unique(users["lane"], return_index=True)[1]]
        fields = {"index": first, "rows": tensor.columns, "buffer": symbols.buffer_of(tensor)}
        reads.append(_control(Opcode.SET, users["lane"], users["block"], _BEFORE, **fields))
    return reads


def _loops(body: Array, passes: Array) -> Array:
    looped = body[passes[body["block"]] > 1]
    keys, lengths = np.unique(looped["lane"] * len(passes) + looped["block"], return_counts=True)
    lane, block = np.divmod(keys, len(passes))
    return _control(Opcode.LOOP, lane, block, _AFTER, offset=lengths, bytes=passes[block])


def _control(opcode: Opcode, lane: Array, block: Array | int, part: int, **fields: Array | int) -> Array:
    lines = np.zeros(len(lane), _LINE)
    lines["lane"], lines["block"], lines["part"], lines["label"] = lane, block, part, -1
    lines["code"] = isa.instructions([{"opcode": opcode}])
    for name, values in fields.items():
        lines["code"][name] = values
    return lines


def _sorted(lines: Array) -> Array:
    return lines[np.lexsort([lines[key] for key in ("task", "order", "part", "block", "lane")])]
