"""Schedule to Program: four instruction streams for each SM, with loops kept as loops."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from vdcores.compiler import isa, shared_memory, signals
from vdcores.compiler.isa import NO_REGISTER, Flag, Opcode, Stream
from vdcores.compiler.place import Schedule
from vdcores.compiler.program import LAUNCH, NOTE, Program
from vdcores.graph.tensor import Array
from vdcores.settings import Settings


class _Line(NamedTuple):
    """An instruction that belongs to a task. Lines sort into program order."""

    entry: int
    sm: int
    stream: int
    block: int
    task: int
    late: bool  # a store that no other SM waits for goes after those that one does
    source: int  # its row in the table of instructions


def encode(schedule: Schedule, settings: Settings, shared_bytes: int) -> Program:
    graph = schedule.graph
    task_entry, launches = _launches(schedule, settings.mode == "kernels")
    table = signals.with_syncs(graph)
    signals.assign_warps(table, graph)
    writer = _Writer(schedule, table, settings)

    streams = {key: list(lines) for key, lines in groupby(writer.lines(task_entry), lambda line: line[:3])}
    entries = np.zeros((launches["entry"].max() + 1, schedule.sms, len(Stream) + 1), np.uint32)
    for entry, sm in np.ndindex(entries.shape[:2]):
        for stream in Stream:
            entries[entry, sm, stream] = len(writer.written)
            writer.write_stream(streams.get((entry, sm, stream), []))
        entries[entry, sm, -1] = len(writer.written)
    code, notes = writer.finish()

    code_bytes = int(np.ptp(entries, axis=-1).max()) * code.itemsize
    shared = shared_memory.plan(schedule, code_bytes, settings, shared_bytes)
    tile_bytes = settings.granularity or shared_memory.TILE_BYTES
    resolved: dict[str, int | str | bool] = {
        "granularity": tile_bytes,
        "in_flight": shared.in_flight * tile_bytes,
        "buffer": shared.slots * shared.slot_bytes,
        "instruction_cache": shared.caches_code,
        "weights": "bf16",
        "sms": schedule.sms,
    }
    coupled = settings.mode == "coupled"
    sizes = graph.micro_ops, graph.dependencies
    return Program(code.tobytes(), entries, launches, coupled, shared, graph.symbols, notes, *sizes, resolved)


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


class _Writer:
    """Collects the program as rows of a table: the graph's instructions, then control instructions."""

    def __init__(self, schedule: Schedule, table: Array, settings: Settings) -> None:
        self.schedule, self.graph, self.table, self.mode = schedule, schedule.graph, table, settings.mode
        self.written: list[tuple[int, int, int]] = []  # row, flags, task
        self.control: list[dict[str, Any]] = []
        self.register = np.minimum(table["index"], table["length"]).tolist()

    def lines(self, task_entry: Array) -> list[_Line]:
        runs, tasks = self.graph.runs, self.graph.tasks
        late = (self.table["opcode"] == Opcode.STORE).tolist()
        parts = list(zip(runs["stream"].tolist(), runs["task"].tolist(), late, range(len(runs)), strict=True))
        if self.mode == "coupled":  # the tile flow has to see every frame go by, so it needs a run in each
            empty = self._add(opcode=Opcode.LOAD_TILES, tile_bytes=16)
            bare = np.setdiff1d(np.arange(len(tasks)), runs["task"][runs["stream"] == Stream.TILES])
            parts += [(Stream.TILES, task, False, empty) for task in bare.tolist()]
        entry, sm, block = task_entry.tolist(), self.schedule.task_sm.tolist(), tasks["block"].tolist()
        return sorted(_Line(entry[t], sm[t], stream, block[t], t, late, row) for stream, t, late, row in parts)

    def write_stream(self, lines: list[_Line]) -> None:
        for block, group in groupby(lines, lambda line: line.block):
            body = list(group)
            self._set_registers(body)
            for task, of_task in groupby(body, lambda line: line.task):
                rows = [line.source for line in of_task]
                framed = body[0].stream != Stream.TILES or self.mode == "coupled"
                for at, row in enumerate(rows):
                    flags = Flag.FIRST.value * (at == 0) | Flag.LAST.value * (at == len(rows) - 1)
                    self.written.append((row, flags * framed, task))
            passes = int(self.graph.passes[block])
            if passes > 1 and self.mode != "kernels":
                self._write_control(opcode=Opcode.LOOP, offset=len(body), bytes=passes)
        self._write_control(opcode=Opcode.END)

    def finish(self) -> tuple[Array, Array]:
        rows, flags, task = np.array(self.written).T
        code = np.concatenate([self.table, isa.instructions(self.control)])[rows]
        code["flags"] |= flags.astype(np.uint8)
        labels = np.append(self.graph.runs["label"], np.full(len(self.control), -1))
        tasks = self.graph.tasks[task]
        return code, np.asarray(np.rec.fromarrays([labels[rows], tasks["block"], tasks["level"]], dtype=NOTE))

    def _set_registers(self, body: list[_Line]) -> None:
        """Only where they are used: the first weights must not wait for a read that they do not need."""
        used = {self.register[line.source] for line in body} - {NO_REGISTER}
        for tensor, first in self.graph.symbols.registers.items():
            if used.intersection(range(first, first + tensor.columns)):
                buffer = self.graph.symbols.buffer_of(tensor)
                self._write_control(opcode=Opcode.SET, index=first, rows=tensor.columns, buffer=buffer)

    def _write_control(self, **fields: int) -> None:
        self.written.append((self._add(**fields), 0, 0))

    def _add(self, **fields: int) -> int:
        self.control.append(fields)
        self.register.append(NO_REGISTER)
        return len(self.table) + len(self.control) - 1
