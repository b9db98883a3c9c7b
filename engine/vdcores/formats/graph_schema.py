"""The `graph:` part of a scenario, as it is written."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from vdcores.models.config import MAX_HEAD_DIM, MAX_LAYERS, Width
from vdcores.ops import binary, unary
from vdcores.settings import MAX_BATCH, MAX_CONTEXT
from vdcores.validation import Record, Whole

MAX_OPS = 4096
MAX_ELEMENTS = 1 << 32
MAX_INPUT_COLUMNS = 1 << 27


def _one_of(expected: str) -> WrapValidator:
    """One message for a union, in place of one for each of its members."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValueError:
            raise ValueError(f"should be {expected}, not {value!r:.60}") from None

    return WrapValidator(validate)


Name = Annotated[str, Field(min_length=1, max_length=200)]
Rows = Annotated[
    Annotated[Whole, Field(ge=1, le=MAX_BATCH)] | Literal["batch"], _one_of(f"1 to {MAX_BATCH}, or 'batch'")
]
Positions = Annotated[
    Annotated[Whole, Field(ge=1, le=MAX_CONTEXT)] | Literal["context"],
    _one_of(f"1 to {MAX_CONTEXT}, or 'context'"),
]
HeadDim = Annotated[Whole, Field(ge=4, le=MAX_HEAD_DIM, multiple_of=4)]
Number = Annotated[float, Field(ge=-1e30, le=1e30)]

if TYPE_CHECKING:
    Function = str
else:
    Function = Literal[*unary.FUNCTIONS, *binary.FUNCTIONS]


class _Shaped(Record):
    """A tensor that can be written as its shape alone."""

    @model_validator(mode="before")
    @classmethod
    def _bare_shape(cls, data: object) -> object:
        return data if isinstance(data, Mapping) else {"shape": data}


class InputSpec(_Shaped):
    shape: tuple[Rows, Annotated[Whole, Field(ge=1, le=MAX_INPUT_COLUMNS)]]


class WeightSpec(_Shaped):
    shape: tuple[Width, ...] = Field(min_length=1, max_length=2)
    mean: Number = 0.0
    std: Annotated[Number, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if math.prod(self.shape) > MAX_ELEMENTS:
            raise ValueError(f"has more than {MAX_ELEMENTS:,} elements; make it smaller")
        return self


class StackSpec(WeightSpec):
    stacked: Width = 1  # matrices, one under the other, for an index or a top_k to choose from


class CacheSpec(Record):
    rows: Rows = "batch"
    kv_heads: Annotated[Whole, Field(ge=1, le=1024)]
    capacity: Positions = "context"
    head_dim: HeadDim


class IndexSpec(Record):
    values: Annotated[
        Annotated[tuple[Annotated[Whole, Field(ge=0)], ...], Field(min_length=1, max_length=MAX_BATCH)]
        | Literal["seeded", "last"],
        _one_of(f"a list of 1 to {MAX_BATCH} indices, 'seeded' or 'last'"),
    ]
    limit: Annotated[Width | Literal["context"], _one_of("a number of rows, or 'context'")]


class RopeTableSpec(Record):
    kind: Literal["rope"]
    rows: Positions = "context"
    head_dim: HeadDim
    theta: Annotated[Number, Field(ge=1)] = 10_000.0


class ValuesTableSpec(Record):
    kind: Literal["values"]
    values: tuple[tuple[Number, ...], ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        if len({len(row) for row in self.values}) > 1:
            raise ValueError("its rows differ in length; make them equal")
        return self


class _Step(Record):
    name: Name
    inputs: tuple[Name, ...]


class PlainOpSpec(_Step):
    op: Literal["argmax", "attention", "copy", "embedding", "matmul", "rope", "silu_mul", "softmax"]


class ChosenSpec(_Step):
    op: Literal["add_low_rank", "chosen_linear"]


class TopKSpec(_Step):
    op: Literal["top_k"]
    k: Annotated[Whole, Field(ge=1)]


class MixSpec(_Step):
    op: Literal["mix_experts"]
    normalised: bool = True


class FunctionSpec(_Step):
    op: Function


class AffineSpec(_Step):
    op: Literal["affine"]
    scale: Number = 1.0
    shift: Number = 0.0


class ClampSpec(_Step):
    op: Literal["clamp"]
    low: Number | None = None
    high: Number | None = None


class LinearSpec(_Step):
    op: Literal["linear"]
    dtype: Literal["bf16", "fp32"] = "bf16"


class NormSpec(_Step):
    op: Literal["rms_norm", "layer_norm"]
    eps: float = Field(1e-5, ge=0, le=1)


class Scope(Record):
    """Ops in order, with the weights and caches that belong to them."""

    weights: dict[Name, StackSpec] = Field(default_factory=dict)
    caches: dict[Name, CacheSpec] = Field(default_factory=dict)
    ops: tuple["Step", ...] = Field(min_length=1, max_length=MAX_OPS)


class RepeatSpec(Scope, _Step):
    """Each pass has its own weights and caches, and hands the result of its last op to the next."""

    op: Literal["repeat"]
    count: Annotated[Whole, Field(ge=1, le=MAX_LAYERS)]


Step = Annotated[
    PlainOpSpec
    | FunctionSpec
    | AffineSpec
    | ClampSpec
    | LinearSpec
    | NormSpec
    | RepeatSpec
    | ChosenSpec
    | TopKSpec
    | MixSpec,
    Field(discriminator="op"),
]
TableSpec = Annotated[RopeTableSpec | ValuesTableSpec, Field(discriminator="kind")]


class GraphSpec(Scope):
    inputs: dict[Name, InputSpec] = Field(default_factory=dict)
    indices: dict[Name, IndexSpec] = Field(default_factory=dict)
    tables: dict[Name, TableSpec] = Field(default_factory=dict)
    outputs: tuple[Name, ...] = Field(min_length=1)
