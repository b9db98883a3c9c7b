"""MicroGraph to Schedule: an SM for each task. A loop's body is placed once, for all its passes."""

from dataclasses import dataclass

import numpy as np

from vdcores.compiler.micrograph import MicroGraph
from vdcores.graph.tensor import Array

_TASK_BYTES = 32 * 1024  # a task's hand-overs take about as long as streaming this much


@dataclass(frozen=True)
class Schedule:
    graph: MicroGraph
    sms: int
    task_sm: Array
    task_order: Array  # an SM runs its tasks of one block from the lowest of these to the highest
    task_gated: Array  # whether its tiles wait behind its operands, as if the two were one flow


def round_robin(graph: MicroGraph, sms: int) -> Array:
    return np.arange(len(graph.tasks)) % sms


def greedy(graph: MicroGraph, sms: int) -> Array:
    """List scheduling: level by level, longest task first, each to the SM where it can start soonest.

    Ties, which are the rule after an all-to-all dependency, go to the SM that has streamed the least.
    Its tile flow runs ahead, so it is the sum over a layer that has to be even, not each operator.
    """
    tasks = graph.tasks
    producer, consumer = (graph.runs["task"][graph.edges[end]] for end in ("producer", "consumer"))
    forward = np.flatnonzero(producer < consumer)
    forward = forward[np.argsort(consumer[forward], kind="stable")]
    producers = np.split(producer[forward], np.searchsorted(consumer[forward], np.arange(1, len(tasks))))

    task_sm, finish = np.zeros(len(tasks), int), np.zeros(len(tasks), int)
    free, streamed = np.zeros(sms, int), np.zeros(sms, int)
    for task in np.lexsort((-tasks["streamed_bytes"], tasks["level"], tasks["block"])):
        start = np.maximum(free, finish[producers[task]].max(initial=0))
        sm = task_sm[task] = np.lexsort((streamed, start))[0]
        size = tasks["streamed_bytes"][task]
        free[sm] = finish[task] = start[sm] + size + _TASK_BYTES
        streamed[sm] += size * graph.passes[tasks["block"][task]]
    return task_sm


POLICIES = {"greedy": greedy, "round-robin": round_robin}


def place(graph: MicroGraph, sms: int, policy: str) -> Schedule:
    return Schedule(graph, sms, POLICIES[policy](graph, sms), np.arange(len(graph.tasks)), graph.tasks["gated"])
