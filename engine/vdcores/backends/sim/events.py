"""The event loop: each lane follows its stream, under the GPU's rules for slots, frames, gates and tags.

Device memory is one queue that all SMs share, so a lane that is about to use it first lets every
earlier request go by. All else that a lane does depends only on its own SM, and may run ahead.
"""

import heapq
from collections import namedtuple

import numba
import numpy as np

from vdcores.compiler.isa import OPERAND_WARPS, STARVING_TILES, Await, Stream
from vdcores.gpus import Rates
from vdcores.graph.tensor import Array

_TILES, _OPERANDS, _COMPUTE, _STORE = map(int, Stream)
_TAG, _FOR_OPERANDS, _TILE, _RESULT, _FRAME, _SLOT, _GATE = map(int, Await)
_GO, _LATER = 0, -1  # beside the members of Await: the micro-op ran; it has to take its turn at memory
_STORE_BYTES_PER_NS = 8.0  # of one warp's ordinary stores

_FLAGS = ("first", "last", "gate", "more", "boost", "tagged", "shared")  # shared: another SM moves the same bytes
_COUNTS = ("span", "micro_ops", "bytes", "tile_bytes", "first_warp", "warps", "in_flight", "trips")
WORK = np.dtype(
    [(name, "i8") for name in _COUNTS]
    + [(name, "f8") for name in ("once_ns", "tile_ns", "last_tile_ns")]
    + [(name, "?") for name in _FLAGS],
    align=True,
)

_LANE = np.dtype(
    [(name, "i8") for name in ("step", "stop", "tile", "tiles", "tasks", "gates", "awaited", "next_waiter")]
    + [(name, "f8") for name in ("reached", "turn", "start", "end")]
)

Rules = namedtuple("Rules", ["slots", "frames", "slot_kb", "bytes_per_ns", *Rates.model_fields])  # type: ignore[misc]

# By lane: `lanes`, and when it `handed` each frame on. By SM: when each slot's tile `landed` and the slot was
# `freed`; when its `port` to memory and each operand warp are free. By step: when it `ended`, and the first
# lane that is its `waiter`. `memory` holds the time at which device memory is free.
_State = namedtuple("_State", "lanes handed landed freed port warps ended waiter memory")

# Counting references to the state's arrays would take most of the time, and no helper allocates.
_helper = numba.njit(cache=True, _nrt=False)

Waits = tuple[Array, Array, Array, Array, Array]  # the fields of HandOvers


@numba.njit(cache=True)
def run_launch(
    work: Array,
    at: Array,
    stops: Array,
    waits: Waits,
    rules: Rules,
    begin: float,
    times: Array,
    ended: Array,
    waiter: Array,
    order: Array,
) -> tuple[Array, int]:
    """Runs each lane from step `at[lane]` to `stops[lane]`, or until none can go on.

    Fills `times` by micro-op, `ended` by step, and `order` with the steps as they finish. Returns
    the lanes, and how many steps finished.
    """
    sms, finished = len(at) // 4, 0
    lanes, slots = np.zeros(len(at), _LANE), np.zeros((sms, rules.slots))
    handed, warps = np.zeros((len(at), rules.frames)), np.zeros((sms, OPERAND_WARPS))
    state = _State(lanes, handed, slots, slots.copy(), np.zeros(sms), warps, ended, waiter, np.zeros(1))
    for lane in range(len(at)):
        lanes[lane].step, lanes[lane].stop, lanes[lane].reached = at[lane], stops[lane], begin
    np.random.seed(len(order))  # Numba's own generator: a prediction repeats
    ready = [(begin, lane) for lane in range(len(at))]

    while ready:
        now, lane = heapq.heappop(ready)
        me, base, progressed = lanes[lane], lane - lane % 4, False
        while me.step < me.stop:
            w = work[me.step]
            me.turn = me.start = me.end = me.reached
            if lane % 4 == _TILES:
                outcome = _load_tile(state, lane, w, rules, now)
            elif lane % 4 == _OPERANDS:
                outcome = _load_operand(state, lane, w, rules, now, waits)
            elif lane % 4 == _COMPUTE:
                outcome = _compute(state, lane, w, rules)
            else:
                outcome = _store(state, lane, w, rules, now)
            if outcome != _GO:
                me.awaited = max(outcome, 0)
                if outcome == _LATER:
                    heapq.heappush(ready, (me.start, lane))
                break

            progressed = True
            if w.micro_ops:
                span = times[w.span + me.tile]
                span[0], span[1], span[2], span[3] = me.reached, me.turn, me.start, me.end
            me.tile += 1
            me.reached = me.start + rules.issue_ns if lane % 4 == _TILES else me.reached if lane % 4 == _OPERANDS else me.end
            if me.tile >= w.micro_ops:
                ended[me.step], order[finished], other = me.end, me.step, waiter[me.step]
                while other >= 0:
                    lanes[other].awaited = 0
                    heapq.heappush(ready, (now, other))
                    other = lanes[other].next_waiter
                if w.last:
                    handed[lane, me.tasks % rules.frames] = _latest(warps[lane // 4]) if lane % 4 == _OPERANDS else me.end
                    me.tasks += 1
                me.reached += rules.fetch_ns * (lane % 4 != _OPERANDS) + (
                    rules.walk_ns if lane % 4 == _OPERANDS else 0.0 if w.more or lane % 4 == _TILES else rules.dispatch_ns
                )
                me.tile, me.step, finished = 0, me.step + 1, finished + 1

        for other in range(base, base + 4 * progressed):
            if other != lane and lanes[other].awaited > _TAG:
                lanes[other].awaited = 0
                heapq.heappush(ready, (now, other))
    return lanes, finished


@_helper
def _load_tile(state: _State, lane: int, w: np.record, rules: Rules, now: float) -> int:
    me, operands, compute, sm = state.lanes[lane], state.lanes[lane + _OPERANDS], state.lanes[lane + _COMPUTE], lane // 4
    gated, size = w.gate and me.tile == 0, min(w.bytes - me.tile * w.tile_bytes, w.tile_bytes)
    if gated:
        if operands.gates <= me.gates:
            return _GATE
        me.turn = me.start = me.end = max(me.turn, _latest(state.warps[sm]) + rules.signal_ns)
    if size:
        if me.tiles >= compute.tiles + rules.slots:
            return _SLOT
        me.turn = max(me.turn, state.freed[sm, me.tiles % rules.slots] + rules.signal_ns)
        behind = me.tiles - w.in_flight - min(STARVING_TILES, rules.slots)
        starving = behind < 0 or (behind < compute.tiles and state.freed[sm, behind % rules.slots] <= me.turn)
        oldest = me.tiles - w.in_flight - (w.boost and starving)
        me.start = max(me.turn, state.landed[sm, oldest % rules.slots] + rules.signal_ns)
        if me.start > now:
            return _LATER
        me.end = max(_transfer(state, sm, me.start, size, w.shared, rules), state.landed[sm, (me.tiles - 1) % rules.slots])
        state.landed[sm, me.tiles % rules.slots] = me.end
        me.tiles += 1
    me.gates += gated
    return _GO


@_helper
def _load_operand(state: _State, lane: int, w: np.record, rules: Rules, now: float, waits: Waits) -> int:
    me, sm = state.lanes[lane], lane // 4
    if me.gates > state.lanes[lane - _OPERANDS].gates:
        return _GATE
    warps, first, reached = state.warps[sm], w.first_warp + me.tasks % rules.frames, me.reached
    for warp in range(first, first + max(w.warps, 1)):
        reached = me.turn = max(reached, warps[warp % OPERAND_WARPS])
    if me.tasks >= rules.frames:
        if state.lanes[lane - _OPERANDS + _STORE].tasks <= me.tasks - rules.frames:
            return _FRAME
        me.turn = max(reached, state.handed[lane - _OPERANDS + _STORE, me.tasks % rules.frames] + rules.signal_ns)
    me.start = me.end = me.turn
    if w.tagged:
        written, missing = _written(me.step, waits, state.ended)
        if missing >= 0:
            me.next_waiter, state.waiter[missing] = state.waiter[missing], lane
        if missing != -1:
            return _TAG
        me.start = max(me.turn, written + rules.store_ns)
    if me.start > now and w.warps:
        return _LATER
    if w.tagged:
        flying_kb = 0.0
        for landed in state.landed[sm]:
            flying_kb += (landed > me.start) * rules.slot_kb
        me.end = me.start + w.trips * (rules.poll_ns + flying_kb * rules.poll_ns_per_kb) + 2 * w.bytes / rules.poll_bytes_per_ns
    elif w.warps:
        me.end = _transfer(state, sm, me.start, w.bytes, w.shared, rules)
    for warp in range(first, first + max(w.warps, 1)):
        warps[warp % OPERAND_WARPS] = me.end + rules.signal_ns * (not w.last)
    me.reached = me.turn if w.first and not w.micro_ops else reached if w.first else me.reached
    me.gates += w.gate and w.last
    return _GO


@_helper
def _compute(state: _State, lane: int, w: np.record, rules: Rules) -> int:
    me, base, sm = state.lanes[lane], lane - _COMPUTE, lane // 4
    if w.first and me.tile == 0:
        if state.lanes[base + _OPERANDS].tasks <= me.tasks:
            return _FOR_OPERANDS
        me.turn = me.start = max(me.turn, state.handed[base + _OPERANDS, me.tasks % rules.frames] + rules.signal_ns)
    slot, streams = me.tiles % rules.slots, w.tile_bytes and w.bytes
    if streams:
        if me.tiles >= state.lanes[base + _TILES].tiles:
            return _TILE
        me.start = max(me.turn, state.landed[sm, slot] + rules.signal_ns)
    me.end = me.start + (w.once_ns + w.last_tile_ns if me.tile >= w.micro_ops - 1 else w.tile_ns)
    if streams:
        state.freed[sm, slot] = me.end
        me.tiles += 1
    return _GO


@_helper
def _store(state: _State, lane: int, w: np.record, rules: Rules, now: float) -> int:
    me, compute = state.lanes[lane], lane - _STORE + _COMPUTE
    if w.first:
        if state.lanes[compute].tasks <= me.tasks:
            return _RESULT
        me.turn = me.start = me.end = max(me.turn, state.handed[compute, me.tasks % rules.frames] + rules.signal_ns)
    if w.trips:  # not a bulk copy
        me.end += rules.signal_ns + w.bytes / _STORE_BYTES_PER_NS
    elif w.micro_ops:
        if me.start > now:
            return _LATER
        me.end = _transfer(state, lane // 4, me.start, w.bytes, False, rules) - rules.memory_latency_ns / 2
    return _GO


@_helper
def _transfer(state: _State, sm: int, start: float, size: int, in_l2: bool, rules: Rules) -> float:
    """When a bulk copy ends."""
    done = state.port[sm] = max(state.port[sm], start) + size / rules.sm_bytes_per_ns
    if in_l2:
        return done + rules.memory_latency_ns / rules.l2_speed_up
    state.memory[0] = max(state.memory[0], start) + size / rules.bytes_per_ns
    return max(done, state.memory[0]) + rules.memory_latency_ns + np.random.exponential(rules.memory_jitter_ns)


@_helper
def _written(step: int, waits: Waits, ended: Array) -> tuple[float, int]:
    """When the stores that a poll needs ended; and one that has not (-1: none; -2: there is no such store)."""
    writers, read_starts, first_writer, stop_writer, covered = waits
    latest = 0.0
    for row in range(read_starts[step + 1] - 1, read_starts[step] - 1, -1):
        if not covered[row]:
            return 0.0, -2
        for at in range(stop_writer[row] - 1, first_writer[row] - 1, -1):  # the last to end, most likely
            if ended[writers[at]] < 0:
                return 0.0, writers[at]
            latest = max(latest, ended[writers[at]])
    return latest, -1


@_helper
def _latest(times: Array) -> float:
    latest = 0.0
    for time in times:
        latest = max(latest, time)
    return latest
