from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vdcores.graph.layout import FRAGMENTS, Fragments, round_up
from vdcores.graph.packed import Packed
from vdcores.graph.tensor import BF16, F32, Array, Role, Tensor
from vdcores.ops import base
from vdcores.ops.base import Access, Fusion, Held, Op, Region, Result, Stream

_PASS_BYTES = 16 * 1024


@dataclass(frozen=True)
class Linear(Op):
    mnemonic = "linear"
    fusion = Fusion.PRODUCER
    layout: ClassVar[Fragments | Packed] = FRAGMENTS
    unit_bytes: ClassVar[int] = FRAGMENTS.CHUNK_BYTES

    rows: int
    ragged: bool  # the input ends inside a chunk
    has_bias: bool
    fp32: bool

    @classmethod
    def of(cls, x: Tensor, has_bias: bool, fp32: bool) -> "Linear":
        return cls(x.shape[0], x.columns % FRAGMENTS.COLUMNS > 0, has_bias, fp32)

    def result(self, *inputs: Tensor) -> Result:
        x, weight = inputs[:2]
        base.require_activations(x)
        for tensor, shape in zip(inputs[1:], [(weight.shape[0], x.columns), weight.shape[:1]], strict=False):
            base.require_role(tensor, Role.WEIGHT)
            base.require_shape(tensor, *shape)
        return (self.rows, weight.shape[0]), F32 if self.fp32 else BF16

    def apply(self, *inputs: Array) -> Array:
        x, weight, *bias = inputs
        return x @ weight.T + sum(bias)

    def reads(self, inputs: tuple[Tensor, ...], region: Region) -> list[Access]:
        x, weight, *bias = inputs
        weight_rows = round_up(len(region.columns), FRAGMENTS.ROWS)
        return [
            Held(x, Region(region.rows, range(x.columns))),
            Stream(weight, self.layout, region.columns.start, weight_rows, self.unit_bytes),
            *(Held.vector(tensor, region.columns) for tensor in bias),
        ]

    def scratch_bytes(self, region: Region) -> int:
        blocks = -(-len(region.columns) // FRAGMENTS.ROWS)
        return base.warp_sums_bytes(blocks, self.rows * FRAGMENTS.ROWS)

    def execute(self, held: list[Array], streamed: Array, columns: range) -> list[Array]:
        x, *bias = held
        weight = self.layout.unpack(streamed, len(columns), x.shape[1]).view(BF16).astype(np.float32)
        return [self.apply(x, weight, *bias)]

    def cycles(self, elements: Array) -> Array:
        return 500 + 0 * elements

    def tile_cycles(self, tile_bytes: Array, input_columns: Array) -> Array:
        """A pass takes up to 16 KB of one block. Only a full one is unrolled."""
        block = -(-input_columns // FRAGMENTS.COLUMNS) * FRAGMENTS.CHUNK_BYTES
        run = np.where(tile_bytes < _PASS_BYTES, np.clip(tile_bytes, 1, block), block)
        full, rest = np.divmod(run, _PASS_BYTES)
        passes = full * (310 + 12 * self.rows) + (rest > 0) * 150 + -(-rest * 4 // _PASS_BYTES) * 110
        return 130 + tile_bytes / run * passes + tile_bytes / block * 140
