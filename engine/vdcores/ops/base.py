"""The contract between an op and the compiler."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar

import numpy as np

from vdcores.errors import InputError
from vdcores.graph.layout import Layout
from vdcores.graph.tensor import BF16, Array, Role, Tensor

Result = tuple[tuple[int, ...], np.dtype[Any]]

COMPUTE_WARPS = 8

# Scratch sizes of the reductions in cuda/reduce.cuh.
EXCHANGE_BYTES = 2 * COMPUTE_WARPS * 8
SUMS_AT_ONCE = 128


def warp_sums_bytes(items: int, width: int) -> int:
    return min(items, 2 * (SUMS_AT_ONCE // width)) * (COMPUTE_WARPS + 1) * width * 4


@dataclass(frozen=True)
class Region:
    rows: range
    columns: range


@dataclass(frozen=True)
class Held:
    """A part of a tensor that stays in shared memory while the op runs."""

    tensor: Tensor
    region: Region

    @classmethod
    def vector(cls, tensor: Tensor, columns: range | None = None) -> "Held":
        return cls(tensor, Region(range(1), columns or range(tensor.columns)))


@dataclass(frozen=True)
class Index:
    """One element of an index tensor, read on the device."""

    tensor: Tensor
    row: int


@dataclass(frozen=True)
class Lookup:
    """Table rows chosen at run time. They are the op's result as they land: no arithmetic follows."""

    table: Tensor
    index: Tensor


@dataclass(frozen=True)
class Stream:
    """Stored rows that pass through the op a tile at a time. Tiles are multiples of `unit_bytes`."""

    tensor: Tensor
    layout: Layout
    first_row: int
    rows: int
    unit_bytes: int
    filled: Index | None = None  # how many rows exist, if that is known only at run time
    skipped: int = 0  # the rows before `first_row` that count towards `filled`
    appends: bool = False  # the op makes one more row
    keeps: bool = False  # and this task is the one that stores it, after the last that exists

    def tile_bytes(self, granularity: int) -> int:
        """A packed tile holds as many values as a plain one, in fewer bytes."""
        return max(1, round(granularity * self.layout.ratio / self.unit_bytes)) * self.unit_bytes


Access = Held | Lookup | Stream


class Fusion(Enum):
    RECOMPUTE = auto()  # so cheap that each task that reads the result makes its own
    PRODUCER = auto()  # may hand its columns straight to a lone CONSUMER or ELEMENTWISE op
    CONSUMER = auto()  # reads each input column once, so its producer can run in the same task
    ELEMENTWISE = auto()  # both of those
    ALONE = auto()


@dataclass(frozen=True)
class Op(ABC):
    """Shapes, tiling, cost and NumPy meaning of one op.

    Its arithmetic is the struct of the same name in `cuda/ops/<module>.cuh`, which gets the dataclass's
    fields as compile-time constants. The defaults below are those of an elementwise op.
    """

    mnemonic: ClassVar[str]
    fusion: ClassVar[Fusion] = Fusion.ELEMENTWISE
    knows_column: ClassVar[bool] = False  # the arithmetic depends on where in the result its task is
    one_unit_a_task: ClassVar[bool] = False  # a task takes one sequence and `unit` columns, no more

    @abstractmethod
    def result(self, *inputs: Tensor) -> Result:
        """The result's shape and type. Raises InputError if the inputs do not fit."""

    @abstractmethod
    def apply(self, *inputs: Array) -> Array:
        """The plain meaning, in fp32."""

    def split(self, inputs: tuple[Tensor, ...], sms: int) -> tuple["Op", ...]:
        """The chain of ops that does this one's work on `sms` SMs."""
        return (self,)

    @property
    def unit(self) -> int:
        """Tasks cut the result at multiples of this many columns."""
        return 8

    def reads(self, inputs: tuple[Tensor, ...], region: Region) -> list[Access]:
        """What it takes to make `region` of the result."""
        return [Held(tensor, region) for tensor in inputs]

    def scratch_bytes(self, region: Region) -> int:
        """Shared memory for the reductions of `cuda/reduce.cuh`."""
        return 0

    def execute(self, held: list[Array], streamed: Array, columns: range) -> list[Array]:
        """The meaning of one micro-op run: its result, then the row that it appends, if any."""
        return [self.apply(*held)]

    def once_ns(self, code: Array, clock_ghz: float) -> Array:
        """The time that each of these compute instructions takes, apart from its tiles."""
        return self.cycles(code["operand_columns"].max(1).astype(int) * code["rows"]) / clock_ghz

    def tile_ns(self, code: Array, tile_bytes: Array, clock_ghz: float) -> Array:
        return self.tile_cycles(tile_bytes, code["operand_columns"][:, 1].astype(int)) / clock_ghz

    def cycles(self, elements: Array) -> Array:
        """Estimated clock cycles apart from tiles, given the size of the largest operand."""
        return 190 + elements / 6

    def tile_cycles(self, tile_bytes: Array, input_columns: Array) -> Array:
        return 0 * tile_bytes


def require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_activations(*tensors: Tensor, dtypes: tuple[np.dtype[Any], ...] = (BF16,)) -> None:
    for tensor in tensors:
        require(
            len(tensor.shape) == 2 and tensor.shape[0] <= 16 and tensor.dtype in dtypes,
            f"'{tensor.name}' is {tensor.dtype} {tensor.shape}, but must be "
            f"{' or '.join(map(str, dtypes))} with up to 16 rows and any number of columns",
        )


def require_role(tensor: Tensor, *roles: Role) -> None:
    wanted = " or ".join(role.value for role in roles)
    require(tensor.role in roles, f"'{tensor.name}' is declared as {tensor.role.value}, but must be {wanted}")


def require_shape(tensor: Tensor, *shape: int) -> None:
    require(tensor.shape == shape, f"'{tensor.name}' has shape {tensor.shape}, but must be {shape}")


def same_shape(*inputs: Tensor) -> Result:
    require_activations(*inputs)
    for tensor in inputs[1:]:
        require_shape(tensor, *inputs[0].shape)
    return inputs[0].shape, BF16
