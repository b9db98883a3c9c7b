from dataclasses import astuple, dataclass

import numpy as np

from vdcores.graph.packed import PACKED
from vdcores.graph.tensor import Array
from vdcores.ops.linear import Linear

_PASS_UNITS = 4


@dataclass(frozen=True)
class PackedLinear(Linear):
    """The compiler puts it in place of a `Linear` whose weight it packs."""

    mnemonic = "packed_linear"
    layout = PACKED
    unit_bytes = PACKED.UNIT_BYTES

    @classmethod
    def like(cls, op: Linear) -> "PackedLinear":
        return cls(*astuple(op))

    def tile_cycles(self, tile_bytes: Array, input_columns: Array) -> Array:
        """A pass takes four units of one block, or else one."""
        units, block = tile_bytes / self.unit_bytes, np.maximum(input_columns // PACKED.COLUMNS, 1)
        unrolled = (units >= _PASS_UNITS) * (1 - block % _PASS_UNITS / block)
        each = unrolled * (450 + 12 * self.rows) / _PASS_UNITS + (1 - unrolled) * 310
        return 130 + units * (each + 140 / block)
