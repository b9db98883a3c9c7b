"""A lossless 12-bit layout for bf16 weight matrices. `cuda/ops/packed_linear.cuh` unpacks it.

A unit is 8 chunks of `Fragments`, so 8 rows by 256 columns, and each compute thread has 8 of its weights.
A weight's low byte is stored as it is. Its high byte, a sign and 7 bits of exponent, becomes the sign and a
3-bit offset from its row's base. The few weights outside that window are mended by escapes.

| bytes | content |
|---|---|
| 2048 | low bytes, 8 for each thread |
| 1024 | a word for each thread: the codes of weights 0 to 3, and those of 4 to 7 rotated left by 4 |
| 8 | a base for each row |
| 24 | escapes of 16 bits: in use (1), thread (8), weight (3), and which of bits 3 to 6 to flip (4) |
"""

from types import ModuleType

import numpy as np

from vdcores.graph.layout import FRAGMENTS, Layout, round_up
from vdcores.graph.tensor import Array, Tensor

_WEIGHTS = 2048
_CODES_AT, _BASES_AT, _ESCAPES_AT = 2048, 3072, 3080
_BY_ROW = (-1, 8, FRAGMENTS.ROWS, FRAGMENTS.COLUMNS)  # unit, warp, row, column
_CODE_BITS = 0x87878787
_IN_USE = 0x8000
_HEADROOM = 4  # of a window over its row's mean: a far larger weight escapes, and not all the others


class PacksBadly(Exception):
    """A unit needs more escapes than it has."""


class Packed(Layout):
    COLUMNS, ESCAPES = 256, 12
    UNIT_BYTES = _ESCAPES_AT + 2 * ESCAPES
    ratio = UNIT_BYTES / (2 * _WEIGHTS)

    def pitch(self, tensor: Tensor) -> int:
        return tensor.columns // self.COLUMNS * self.UNIT_BYTES // FRAGMENTS.ROWS

    def size(self, tensor: Tensor) -> int:
        return round_up(tensor.shape[0], FRAGMENTS.ROWS) * self.pitch(tensor)

    def pack(self, words: Array, xp: ModuleType) -> Array:
        halves = xp.ascontiguousarray(FRAGMENTS.pack(words, xp)).view(np.uint8).reshape(-1, _WEIGHTS, 2)
        high = xp.ascontiguousarray(halves[..., 1]).reshape(_BY_ROW)
        exponents = high & 0x7F
        mean = (exponents.sum((1, 3), np.uint32, keepdims=True) // self.COLUMNS).astype(np.uint8)
        bases = xp.maximum(xp.minimum(exponents.max((1, 3), keepdims=True), mean + _HEADROOM), 7) - 7
        offsets = (exponents - bases) & 7
        codes = (high & 0x80 | offsets).reshape(len(high), -1, 8).view(np.uint32)

        units = xp.zeros((len(high), self.UNIT_BYTES), np.uint8)
        units[:, :_CODES_AT] = halves[..., 0]
        units.view(np.uint32)[:, _CODES_AT // 4 : _BASES_AT // 4] = codes[..., 0] | _rotated(codes[..., 1], 4)
        units[:, _BASES_AT:_ESCAPES_AT] = bases.reshape(len(high), -1)
        self._add_escapes(units.view(np.uint16), ((bases + offsets) ^ exponents).ravel(), xp)
        return units.view(np.uint16)

    def _add_escapes(self, units: Array, flips: Array, xp: ModuleType) -> None:
        at = xp.flatnonzero(flips)
        if not len(at):
            return
        unit = at // _WEIGHTS
        # Not any(), for which CuPy compiles CUB, in seconds.
        if len(at) > self.ESCAPES and len(xp.flatnonzero(unit[self.ESCAPES :] == unit[: -self.ESCAPES])):
            raise PacksBadly
        # Up to ESCAPES consecutive numbers leave distinct remainders, and the order within a unit is free.
        place = _ESCAPES_AT // 2 + xp.arange(len(at)) % self.ESCAPES
        units[unit, place] = (_IN_USE | (at % _WEIGHTS) << 4 | flips[at] >> 3).astype(np.uint16)

    def unpack(self, stored: Array, rows: int, columns: int) -> Array:
        units = stored.view(np.uint8).reshape(-1, self.UNIT_BYTES)
        words = units[:, _CODES_AT:_BASES_AT].view(np.uint32)
        codes = np.stack([words, _rotated(words, 28)], -1) & _CODE_BITS
        high = codes.view(np.uint8).reshape(_BY_ROW) + units[:, None, _BASES_AT:_ESCAPES_AT, None]
        high = high.reshape(len(units), _WEIGHTS)
        escapes = units[:, _ESCAPES_AT:].view(np.uint16)
        unit, place = np.nonzero(escapes & _IN_USE)
        used = escapes[unit, place]
        high[unit, (used >> 4) % _WEIGHTS] ^= (used % 16 << 3).astype(np.uint8)
        return FRAGMENTS.unpack(high.astype(np.uint16) << 8 | units[:, :_CODES_AT], rows, columns)


def _rotated(words: Array, left: int) -> Array:
    return words << left | words >> 32 - left


PACKED = Packed()
