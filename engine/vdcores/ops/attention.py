from dataclasses import dataclass, field, replace

import numpy as np

from vdcores.graph.layout import POSITIONS, round_up
from vdcores.graph.tensor import BF16, Array, Role, Tensor
from vdcores.ops import base
from vdcores.ops.base import Access, Fusion, Held, Index, Op, Region, Result, Stream

_POSITIONS_A_WARP = 16
_ALONE_BYTES = 192 * 1024  # of one head's cache: up to here, one SM is done before a merge would be
_PART_BYTES = 32 * 1024  # the least that is worth an SM
_TASKS = 128  # to aim for. It is not the SM count, so that the sums are the same on any number of SMs
_MOST_PARTS = 32


@dataclass(frozen=True)
class Attention(Op):
    """Grouped-query attention for one new token a sequence.

    A long cache is cut into `parts`. Each part then gives, for each head: its own result; the base-2
    logarithm of its total weight, as the sum of two bf16 values; and two unused columns.
    """

    mnemonic = "attention"
    fusion = Fusion.ALONE
    one_unit_a_task = True
    knows_column = True

    head_dim: int
    group: int  # query heads for each key head
    parts: int = 1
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
            f"'{position.name}' may reach {position.limit - 1}, but '{cache.name}' holds only {capacity}",
        )
        return (rows, q.columns // self.head_dim // self.heads * self.parts * self.unit), BF16

    def apply(self, *inputs: Array) -> Array:
        q, k, v, cache, position = inputs
        rows = [self._attend(q[b], _appended(cache[b, :, :n], k[b], v[b]))[0] for b, n in enumerate(position)]
        return np.reshape(rows, q.shape)

    def _attend(self, q: Array, cache: Array) -> tuple[Array, Array]:
        """One sequence's results and log weights. `cache` is (head, position, key or value, dimension)."""
        keys, values = cache.transpose(2, 0, 1, 3)
        scores = q.reshape(len(cache), -1, self.head_dim) @ keys.transpose(0, 2, 1) * self.head_dim**-0.5
        peak = scores.max(-1, keepdims=True, initial=-1e30)
        weights = np.exp(scores - peak)
        total = np.maximum(weights.sum(-1, keepdims=True), 1e-30)
        return weights @ values / total, peak / np.log(2) + np.log2(total)

    def split(self, inputs: tuple[Tensor, ...], sms: int) -> tuple[Op, ...]:
        q, cache, position = inputs[0], inputs[3], inputs[4]
        size, tasks = (
            position.limit * POSITIONS.pitch(cache),
            len(range(0, q.columns, self.unit)) * q.shape[0],
        )
        parts = min(_TASKS // tasks, size // _PART_BYTES, _MOST_PARTS)
        if size <= _ALONE_BYTES or parts < 2:
            return (self,)
        return replace(self, parts=parts), AttentionMerge(self.head_dim, self.heads, parts)

    @property
    def unit(self) -> int:
        return self.heads * (self.head_dim + 4 * (self.parts > 1))

    def reads(self, inputs: tuple[Tensor, ...], region: Region) -> list[Access]:
        q, k, v, cache, position = inputs
        row, (_, kv_heads, capacity), size = region.rows.start, cache.shape[:3], self.head_dim
        task, part = divmod(region.columns.start // self.unit, self.parts)
        head, within = divmod(task * self.heads, self.group)
        queries = Region(region.rows, range(task * self.heads * size, (task + 1) * self.heads * size))
        new = Region(region.rows, range(head * size, (head + 1) * size))
        span = round_up(-(-position.limit // self.parts), _POSITIONS_A_WARP)
        skipped = min(part * span, position.limit - 1)
        past = Stream(
            cache,
            POSITIONS,
            first_row=(row * kv_heads + head) * capacity + skipped,
            rows=min(span, position.limit - 1 - skipped),
            unit_bytes=_POSITIONS_A_WARP * POSITIONS.pitch(cache),
            filled=Index(position, row),
            skipped=skipped,
            appends=True,
            keeps=not within and not part,
        )
        return [Held(q, queries), Held(k, new), Held(v, new), past]

    def scratch_bytes(self, region: Region) -> int:
        return base.COMPUTE_WARPS * self.heads * (round_up(self.head_dim, 16) + 4) * 4

    def execute(self, held: list[Array], streamed: Array, columns: range) -> list[Array]:
        q, k, v = held
        cache = POSITIONS.unpack(streamed, self.head_dim).view(BF16).astype(np.float32)[None]
        first_part = columns.start // self.unit % self.parts == 0  # which also takes the new token
        result, log_weight = self._attend(q, _appended(cache, k, v) if first_part else cache)
        if self.parts > 1:
            high = log_weight.astype(BF16).astype(np.float32)
            result = np.concatenate([result, high, log_weight - high, 0 * high, 0 * high], -1)
        return [result.reshape(1, -1), POSITIONS.pack(np.concatenate([k, v]), np)]

    def cycles(self, elements: Array) -> Array:
        return 1400 + 1.5 * elements

    def tile_cycles(self, tile_bytes: Array, input_columns: Array) -> Array:
        return 240 + tile_bytes / 80


def _appended(cache: Array, k: Array, v: Array) -> Array:
    return np.concatenate(
        [cache, np.stack([k.reshape(len(cache), 1, -1), v.reshape(len(cache), 1, -1)], 2)], 1
    )


@dataclass(frozen=True)
class AttentionMerge(Op):
    """The weighted mean of the parts' results."""

    mnemonic = "attention_merge"
    fusion = Fusion.ALONE
    one_unit_a_task = True

    head_dim: int
    heads: int
    parts: int

    def result(self, *inputs: Tensor) -> Result:
        rows, columns = inputs[0].shape
        return (rows, columns // self.parts // (self.head_dim + 4) * self.head_dim), BF16

    def apply(self, *inputs: Array) -> Array:
        parts = inputs[0].reshape(-1, self.parts, self.heads, self.head_dim + 4)
        logs = parts[..., -4:-2].sum(-1, keepdims=True)
        weights = np.exp2(logs - logs.max(1, keepdims=True))
        return ((parts[..., :-4] * weights).sum(1) / weights.sum(1)).reshape(len(inputs[0]), -1)

    @property
    def unit(self) -> int:
        return self.heads * self.head_dim

    def reads(self, inputs: tuple[Tensor, ...], region: Region) -> list[Access]:
        task, width = region.columns.start // self.unit, self.parts * self.heads * (self.head_dim + 4)
        return [Held(inputs[0], Region(region.rows, range(task * width, (task + 1) * width)))]

    def cycles(self, elements: Array) -> Array:
        return 400 + 38 * self.parts + 0 * elements
