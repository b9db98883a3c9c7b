"""The plain reference: a graph evaluated op by op in NumPy, with no tiles, frames or SMs."""

from collections.abc import Callable

import numpy as np

from vdcores.graph.graph import Graph, Node
from vdcores.graph.tensor import Array, Role, Tensor
from vdcores.graph.weights import Weights, source_bits

# Sees each result with its pass, and returns the value that later ops go on with.
Observer = Callable[[Node, int, Array], Array]


def evaluate(graph: Graph, weights: Weights, observe: Observer | None = None) -> dict[str, Array]:
    """The outputs of a first step. Arithmetic is fp32, and each result is rounded to its tensor's type."""
    values: dict[Tensor, Array] = {}

    def value(tensor: Tensor, iteration: int) -> Array:
        if tensor.role is not Role.ACTIVATION:
            copy = iteration if tensor.copies > 1 else 0
            return _widen(source_bits(tensor, weights, copy, slice(None), np).view(tensor.dtype))
        return _widen(values[tensor])

    for block in graph.blocks:
        for iteration in range(block.count):
            if carry := block.carry:
                values[carry.taken] = values[carry.given if iteration else carry.first]
            for node in block.nodes:
                result = node.op.apply(*(value(tensor, iteration) for tensor in node.inputs))
                result = result.astype(node.output.dtype)
                values[node.output] = observe(node, iteration, result) if observe else result
        if carry := block.carry:
            values[carry.last] = values[carry.given]
    return {name: values[tensor] for name, tensor in graph.outputs.items()}


def _widen(values: Array) -> Array:
    return values if values.dtype.kind == "i" else values.astype(np.float32, copy=False)
