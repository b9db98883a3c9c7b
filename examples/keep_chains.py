"""A placement policy: vdcores run synthetic --set placement=examples/keep_chains.py:keep_chains"""

import numpy as np

from vdcores.compiler.task_table import Placement, TaskTable


def keep_chains(tasks: TaskTable) -> Placement:
    """Longest chain first. A task stays on the SM of its last producer, unless another is free sooner."""
    sm, finish = np.zeros(len(tasks), int), np.zeros(len(tasks))
    free = np.zeros(tasks.sms)
    order = -tasks.critical_path_ns  # a producer's chain is longer than any of its consumers'
    for task in np.lexsort((order, tasks.block)):
        producers = tasks.producers(task)
        start = np.maximum(free, finish[producers].max(initial=0))
        sm[task] = start.argmin()
        if len(producers):
            near = sm[producers[finish[producers].argmax()]]
            if start[near] == start.min():
                sm[task] = near
        if tasks.pin[task] >= 0:
            sm[task] = tasks.pin[task]
        free[sm[task]] = finish[task] = start[sm[task]] + tasks.cost_ns[task]
    return Placement(sm, order, flow=tasks.flow)
