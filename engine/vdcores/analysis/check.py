"""Comparing a step's values with the plain reference."""

import numpy as np

from vdcores.backends.machine import Machine
from vdcores.errors import RunError
from vdcores.graph.graph import Graph, Node
from vdcores.graph.reference import evaluate
from vdcores.graph.tensor import Array

TOLERANCE = 2**-5  # four bf16 steps at the top of a row's range


def check_values(graph: Graph, machine: Machine) -> float:
    """Runs a step and returns its largest error, as a share of the largest value in the same row.

    Every result that reached device memory is compared, element by element. The reference then goes on
    from the machine's value, so rounding does not pile up with depth: one tight bound holds for any
    graph, and a failure names the first op that is wrong.
    """
    machine.step()
    errors = [0.0]

    def compare(node: Node, iteration: int, expected: Array) -> Array:
        if node.output not in machine.program.symbols.stored:
            return expected
        got = machine.read_stored(node.output, iteration)
        errors.append(_error(got, expected))
        if not errors[-1] <= TOLERANCE:
            raise RunError(
                f"the check failed: '{node.name}' (pass {iteration}) differs from the reference by "
                f"{errors[-1]:.3g} of its largest value, and {TOLERANCE:.3g} is allowed"
            )
        return got

    evaluate(graph, machine.weights, compare)
    return max(errors)


def _error(got: Array, expected: Array) -> float:
    if expected.dtype.kind == "i":
        return float((got != expected).any())
    got, expected = got.astype(np.float32), expected.astype(np.float32)
    scale = np.maximum(np.abs(expected).max(-1, keepdims=True), np.finfo(np.float32).tiny)
    return float((np.abs(got - expected) / scale).max())
