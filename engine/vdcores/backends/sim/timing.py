"""Predicting when each micro-op of a step runs."""

from dataclasses import dataclass

import numpy as np

from vdcores.backends.sim.events import WORK, Rules, run_launch
from vdcores.backends.stuck import Stall, stuck_error
from vdcores.compiler.decode import Steps
from vdcores.compiler.isa import POLLS, Await, Flag, Opcode
from vdcores.gpus import Gpu
from vdcores.graph.tensor import Array


@dataclass(frozen=True)
class Prediction:
    times: Array  # (reached, turn, start, end) in nanoseconds, for each micro-op
    order: Array  # the steps, each after all that it waited for
    latency_us: float


def predict(steps: Steps, gpu: Gpu) -> Prediction:
    """Raises RunError if the program deadlocks."""
    program, shared, over = steps.program, steps.program.shared, steps.hand_overs
    rates = (float(getattr(gpu, name)) for name in Rules._fields[2:])
    rules = Rules(shared.slots, shared.frames, *rates)
    waits = over.writers, over.starts, over.first, over.stop, over.covered
    work, times = _work(steps, gpu), np.zeros((steps.micro_ops.sum(), 4), np.int64)
    ended, order = np.full(len(steps), -1.0), np.zeros(len(steps), np.int64)

    bounds, begin, done = steps.launch_starts, 0.0, 0
    for launch in range(len(program.launches)):
        at, stops = bounds[:, launch].copy(), bounds[:, launch + 1].copy()
        awaited, finished = run_launch(work, at, stops, waits, rules, begin, times, ended, order[done:])
        if (left := at < stops).any():
            stalls = zip(steps.pc[at[left]], steps.iteration[at[left]], map(Await, awaited[left]), strict=True)
            raise stuck_error(steps, [Stall(*stall) for stall in stalls])
        begin = ended[order[done : done + finished]].max() + gpu.launch_ns
        done += finished
    return Prediction(times, order, begin / 1e3)


def _work(steps: Steps, gpu: Gpu) -> Array:
    code, work = steps.code, np.zeros(len(steps), WORK)
    computes = code["opcode"] >= Opcode.COMPUTE
    work["micro_ops"], work["span"] = steps.micro_ops, np.cumsum(steps.micro_ops) - steps.micro_ops
    work["bytes"] = steps.size * np.where(computes, 1, code["rows"])
    for flag in Flag.FIRST, Flag.LAST, Flag.GATE, Flag.MORE:
        work[str(flag.name).lower()] = code["flags"] & flag.value
    work["tagged"] = np.isin(code["opcode"], POLLS)
    for name in "tile_bytes", "first_warp", "warps":
        work[name] = code[name]
    last_tile = steps.size - (steps.micro_ops - 1) * code["tile_bytes"]
    for number, routine in enumerate(steps.program.symbols.routines):
        ours, op = code["opcode"] == Opcode.COMPUTE + number, routine.op
        work["once_ns"][ours] = op.once_ns(code[ours], gpu.clock_ghz) * ~work["more"][ours]
        work["tile_ns"][ours] = op.tile_ns(code[ours], code["tile_bytes"][ours], gpu.clock_ghz)
        work["last_tile_ns"][ours] = op.tile_ns(code[ours], last_tile[ours], gpu.clock_ghz)
    return work
