from dataclasses import dataclass

from vdcores.graph.tensor import Array, Tensor
from vdcores.ops.base import Op, Result, same_shape


@dataclass(frozen=True)
class Add(Op):
    mnemonic = "add"

    def result(self, *inputs: Tensor) -> Result:
        return same_shape(*inputs)

    def apply(self, *inputs: Array) -> Array:
        a, b = inputs
        return a + b
