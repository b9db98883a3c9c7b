from dataclasses import dataclass, field

import numpy as np

from vdcores.graph.layout import POSITIONS, round_up
from vdcores.graph.tensor import BF16, Array, Role, Tensor
from vdcores.ops import base
from vdcores.ops.base import Access, Fusion, Held, Index, Op, Region, Result, Stream

_POSITIONS_A_WARP = 16


@dataclass(frozen=True)
class Attention(Op):
    """Grouped-query attention for one new token a sequence."""

    mnemonic = "attention"
    fusion = Fusion.ALONE
    one_unit_a_task = True

    head_dim: int
    group: int  # query heads for each key head
    heads: int = field(init=False)  # those of a task: they share the 8 rows of an mma

    def __post_init__(self) -> None:
        object.__setattr__(self, "heads", max(n for n in range(1, 9) if self.group % n == 0))

    def result(self, *inputs: Tensor) -> Result:
        q, k, v, cache, position = inputs
        base.require_activations(q, k, v)
        base.require_role(cache, Role.CACHE)
        base.require_role(position, Role.INDEX)
        rows, kv_heads, capacity = cache.shape[:3]
        base.require(
            self.head_dim % 4 == 0 and self.head_dim <= 256,
            f"the head size is {self.head_dim}, but must be a multiple of 4, up to 256",
        )
        for tensor, heads in (k, kv_heads), (v, kv_heads), (q, kv_heads * max(self.group, 1)):
            base.require_shape(tensor, rows, heads * self.head_dim)
        base.require_shape(position, rows)
        base.require(
            position.limit <= capacity,
            f"'{position.name}' may reach {position.limit - 1}, but '{cache.name}' holds {capacity} positions",
        )
        return q.shape, BF16

    def apply(self, *inputs: Array) -> Array:
        q, k, v, cache, position = inputs
        rows = [self._attend(q[b], k[b], v[b], cache[b, :, :length]) for b, length in enumerate(position)]
        return np.stack(rows)

    def _attend(self, q: Array, k: Array, v: Array, past: Array) -> Array:
        """One sequence. `past` is (key head, position, key or value, dimension)."""
        new = np.stack([k.reshape(len(past), 1, -1), v.reshape(len(past), 1, -1)], 2)
        keys, values = np.concatenate([past, new], 1).transpose(2, 0, 1, 3)
        scores = q.reshape(len(past), -1, self.head_dim) @ keys.transpose(0, 2, 1) * self.head_dim**-0.5
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return (weights @ values / weights.sum(-1, keepdims=True)).reshape(-1)

    @property
    def unit(self) -> int:
        return self.heads * self.head_dim

    def reads(self, inputs: tuple[Tensor, ...], region: Region) -> list[Access]:
        q, k, v, cache, position = inputs
        row, (_, kv_heads, capacity) = region.rows.start, cache.shape[:3]
        head, within = divmod(region.columns.start, self.group * self.head_dim)
        new = Region(region.rows, range(head * self.head_dim, (head + 1) * self.head_dim))
        first = (row * kv_heads + head) * capacity
        unit_bytes = _POSITIONS_A_WARP * POSITIONS.pitch(cache)
        past = Stream(cache, POSITIONS, first, Index(position, row), unit_bytes, appends=True, keeps=not within)
        return [Held(q, region), Held(k, new), Held(v, new), past]

    def scratch_bytes(self, region: Region) -> int:
        return base.COMPUTE_WARPS * self.heads * (round_up(self.head_dim, 16) + 4) * 4

    def execute(self, held: list[Array], streamed: Array, columns: range) -> list[Array]:
        q, k, v = held
        past = POSITIONS.unpack(streamed, self.head_dim).view(BF16).astype(np.float32)
        return [self._attend(q, k, v, past[None])[None], POSITIONS.pack(np.concatenate([k, v]), np)]

    def cycles(self, elements: Array) -> Array:
        return 1800 + elements / 2

    def tile_cycles(self, tile_bytes: Array) -> Array:
        return 200 + tile_bytes / 100
