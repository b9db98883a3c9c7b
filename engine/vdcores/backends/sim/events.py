"""The event loop: each lane follows its stream, under the GPU's rules for slots, frames and tags."""

import heapq
from typing import NamedTuple

import numba
import numpy as np

from vdcores.compiler.isa import OPERAND_WARPS, Await, Stream
from vdcores.graph.tensor import Array

_TILES, _OPERANDS, _COMPUTE, _STORE = map(int, Stream)
_TAG, _FOR_OPERANDS, _TILE, _RESULT, _FRAME, _SLOT, _GATE = map(int, Await)
_DISPATCH_NS = 30.0

WORK = np.dtype(
    [
        ("span", "i8"),  # of its first micro-op
        ("micro_ops", "i8"),
        ("bytes", "i8"),
        ("tile_bytes", "i8"),
        ("first", "?"),
        ("last", "?"),
        ("gate", "?"),
        ("more", "?"),
        ("tagged", "?"),
        ("first_warp", "i8"),
        ("warps", "i8"),
        ("once_ns", "f8"),  # of a compute instruction
        ("tile_ns", "f8"),
        ("last_tile_ns", "f8"),
    ],
    align=True,
)


class Rules(NamedTuple):
    slots: int
    frames: int
    bytes_per_ns: float
    sm_bytes_per_ns: float
    memory_latency_ns: float
    poll_ns: float
    store_ns: float
    signal_ns: float


@numba.njit(cache=True)
def run_launch(
    work: Array,
    at: Array,
    stops: Array,
    waits: tuple[Array, Array, Array, Array, Array],
    rules: Rules,
    begin: float,
    times: Array,
    ended: Array,
    order: Array,
) -> tuple[Array, int]:
    """Runs each lane from step `at[lane]` to `stops[lane]`, or until none can go on.

    Fills `times` by micro-op, `ended` by step, and `order` with the steps as they finish. Returns
    what each lane still waits for, and how many steps finished.
    """
    lanes, sms = len(at), len(at) // 4
    clock = np.full(lanes, begin)  # when the lane reached its next micro-op
    tile = np.zeros(lanes, np.int64)  # within the step
    count = np.zeros(lanes, np.int64)  # tiles issued, or consumed
    tasks = np.zeros(lanes, np.int64)  # frames handed on
    handed = np.zeros((lanes, rules.frames))  # and when
    awaited = np.zeros(lanes, np.int64)
    gates, gate_open = np.zeros(lanes, np.int64), np.zeros(sms)
    landed, freed = np.zeros((sms, rules.slots)), np.zeros((sms, rules.slots))
    port_free, warp_free = np.zeros(sms), np.full((sms, OPERAND_WARPS), begin)
    waiter, next_waiter = np.full(len(work), -1), np.full(lanes, -1)  # lists of lanes, by awaited store
    memory_free, finished = 0.0, 0
    ready = [(begin, lane) for lane in range(lanes)]

    while ready:
        now, lane = heapq.heappop(ready)
        sm, stream = lane // 4, lane % 4
        base, progressed = lane - stream, False
        while at[lane] < stops[lane]:
            step, w = at[lane], work[at[lane]]
            size = min(w.bytes - tile[lane] * w.tile_bytes, w.tile_bytes) if w.tile_bytes else w.bytes
            slot, task = count[lane] % rules.slots, tasks[lane]
            reached = turn = start = end = clock[lane]

            if stream == _TILES:
                if w.gate and tile[lane] == 0:
                    if gates[base + _OPERANDS] <= gates[lane]:
                        awaited[lane] = _GATE
                        break
                    turn = max(turn, gate_open[sm] + rules.signal_ns)
            elif stream == _OPERANDS:
                if gates[lane] > gates[base + _TILES]:
                    awaited[lane] = _GATE
                    break
                reached = turn = warp_free[sm, w.first_warp : w.first_warp + max(w.warps, 1)].max()
                if task >= rules.frames:
                    if tasks[base + _STORE] <= task - rules.frames:
                        awaited[lane] = _FRAME
                        break
                    turn = max(turn, handed[base + _STORE, task % rules.frames] + rules.signal_ns)
            elif w.first and tile[lane] == 0:
                giver = base + (_COMPUTE if stream == _STORE else _OPERANDS)
                if tasks[giver] <= task:
                    awaited[lane] = _RESULT if stream == _STORE else _FOR_OPERANDS
                    break
                turn = max(turn, handed[giver, task % rules.frames] + rules.signal_ns)
            start = end = turn

            if stream == _TILES and size:
                if count[lane] >= count[base + _COMPUTE] + rules.slots:
                    awaited[lane] = _SLOT
                    break
                turn = max(turn, landed[sm, (count[lane] - w.warps) % rules.slots])
                start = max(turn, freed[sm, slot] + rules.signal_ns)
                if start > now:  # memory serves requests in order of time, whichever SM makes them
                    heapq.heappush(ready, (start, lane))
                    break
                memory_free = max(memory_free, start) + size / rules.bytes_per_ns
                port_free[sm] = max(port_free[sm], start) + size / rules.sm_bytes_per_ns
                end = landed[sm, slot] = max(memory_free, port_free[sm]) + rules.memory_latency_ns
                count[lane] += 1
            elif stream == _OPERANDS and w.warps:
                visible, missing = _visible(step, waits, ended)
                if missing != -1:
                    awaited[lane] = _TAG
                    if missing >= 0:
                        next_waiter[lane], waiter[missing] = waiter[missing], lane
                    break
                start = max(turn, visible + rules.store_ns) if w.tagged else turn
                latency = rules.poll_ns if w.tagged else rules.memory_latency_ns
                end = start + latency + (size << w.tagged) / rules.sm_bytes_per_ns
                warp_free[sm, w.first_warp : w.first_warp + w.warps] = end
            elif stream == _COMPUTE:
                if w.tile_bytes and size:
                    if count[lane] >= count[base + _TILES]:
                        awaited[lane] = _TILE
                        break
                    start = max(turn, landed[sm, slot] + rules.signal_ns)
                final = tile[lane] == w.micro_ops - 1
                end = start + (w.once_ns + w.last_tile_ns if final else w.tile_ns)
                if w.tile_bytes and size:
                    freed[sm, slot] = end
                    count[lane] += 1
            elif stream == _STORE and w.micro_ops:
                end = start + rules.signal_ns + size / rules.sm_bytes_per_ns

            progressed = True
            gates[lane] += w.gate and (w.last if stream == _OPERANDS else tile[lane] == 0)
            clock[lane] = (start if stream == _TILES else end) + _DISPATCH_NS
            if w.micro_ops:
                span = w.span + tile[lane]
                times[span, 0], times[span, 1], times[span, 2], times[span, 3] = reached, turn, start, end
            tile[lane] += 1
            if tile[lane] >= w.micro_ops:
                tile[lane], at[lane], ended[step] = 0, step + 1, end
                order[finished] = step
                finished += 1
                if w.last:
                    if stream == _OPERANDS:
                        gate_open[sm] = end = max(end, warp_free[sm].max())
                    handed[lane, task % rules.frames] = end
                    tasks[lane] += 1
                other = waiter[step]
                while other >= 0:
                    awaited[other] = 0
                    heapq.heappush(ready, (now, other))
                    other = next_waiter[other]

        if progressed:
            for other in range(base, base + 4):
                if other != lane and awaited[other] > _TAG:
                    awaited[other] = 0
                    heapq.heappush(ready, (now, other))
    return awaited, finished


@numba.njit(cache=True)
def _visible(step: int, waits: tuple[Array, Array, Array, Array, Array], ended: Array) -> tuple[float, int]:
    """When the stores that a load needs ended; and one that has not (-1: none; -2: there is no such store)."""
    writers, read_starts, first_writer, stop_writer, covered = waits
    latest = 0.0
    for row in range(read_starts[step + 1] - 1, read_starts[step] - 1, -1):
        if not covered[row]:
            return 0.0, -2
        for writer in writers[first_writer[row] : stop_writer[row]]:
            if ended[writer] < 0:
                return 0.0, writer
            latest = max(latest, ended[writer])
    return latest, -1
