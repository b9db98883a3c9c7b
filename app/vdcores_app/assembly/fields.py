"""What the form of each tensor and op asks for, and the way between its text and the document's values."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from vdcores.formats.micro_op_schema import KEYS
from vdcores.ops import binary, unary
from vdcores_app.assembly.items import SYNTHETIC


class Field(NamedTuple):
    key: str
    label: str
    default: object = None
    hint: str = ""  # what stands in the box while it is empty
    choices: tuple[str, ...] = ()


class Type(NamedTuple):
    about: str
    name: str  # offered for a new one
    fields: tuple[Field, ...] = ()


def _shape(*default: int) -> tuple[Field, ...]:
    return (Field("shape", "Shape", list(default), "rows x columns"),)


_ROWS = Field("rows", "Rows", hint="all, or 0:256")
_COLUMNS = Field("columns", "Columns", hint="all, or 0:256")
_EPS = Field("eps", "Epsilon", hint="1e-5")
_SEEDS = (Field("mean", "Mean", hint="0"), Field("std", "Deviation", hint="1/√columns"))
_COSTS = (
    Field("kind", "Kind", choices=("load", "compute", "store")),
    Field("bytes", "Bytes", hint="such as 64KB"),
    Field("flops", "Flops", hint="such as 2e8"),
    Field("duration_us", "Duration, µs"),
)
PLACING = (
    Field("op", "Operator", hint="for charts"),
    Field("sm", "Pin to SM", hint="any"),
    Field("flow", "Flow", hint="0"),
    Field("priority", "Priority", hint="0"),
)

TYPES = {
    **{name: Type(f"{name}(x), of each element.", name) for name in unary.FUNCTIONS},
    **{
        name: Type(f"{name}(a, b), of each pair. One may be a weight vector.", name)
        for name in binary.FUNCTIONS
    },
    "input": Type(
        "Activations that are there before the step, a row for each sequence.", "x", _shape(1, 1024)
    ),
    "weight": Type("A matrix or a vector of seeded values.", "w", _shape(1024, 1024) + _SEEDS),
    "result": Type("Device memory that stores write, and later loads may read.", "y", _shape(1, 1024)),
    "cache": Type(
        "Keys and values for attention.",
        "kv",
        (Field("kv_heads", "KV heads", 8), Field("head_dim", "Head size", 128)),
    ),
    "index": Type(
        "One integer for each sequence: a position, or a token.",
        "position",
        (Field("values", "Values", "last", "last, seeded, or 3 7"), Field("limit", "Limit", "context")),
    ),
    "table": Type(
        "The angles of RoPE, for an embedding to look up.",
        "angles",
        (
            Field("kind", "Kind", "rope"),
            Field("head_dim", "Head size", 128),
            Field("theta", "Theta", hint="10000"),
        ),
    ),
    "load": Type("Brings a slice of a tensor into shared memory.", "load", (_ROWS, _COLUMNS)),
    "load_tiles": Type("Streams rows of a weight matrix, tile by tile, to one linear.", "tiles", (_ROWS,)),
    "linear": Type("A matrix-vector product: x times the weight's rows, plus any bias.", "matvec"),
    "rms_norm": Type("Scales x to unit root mean square, then by a weight vector.", "norm", (_EPS,)),
    "layer_norm": Type("Gives x mean 0 and variance 1, then any weight and bias.", "norm", (_EPS,)),
    "softmax": Type("Turns each row into shares that add up to 1.", "softmax"),
    "affine": Type(
        "x times a number, plus another.",
        "scaled",
        (Field("scale", "Scale", hint="1"), Field("shift", "Shift", hint="0")),
    ),
    "clamp": Type(
        "Keeps x between two numbers.",
        "clamped",
        (Field("low", "Lowest", hint="any"), Field("high", "Highest", hint="any")),
    ),
    "add": Type("a + b.", "sum"),
    "matmul": Type("left @ right.T, for two large weights or inputs.", "product"),
    "silu_mul": Type("silu(gate) times up.", "gated"),
    "copy": Type("x as it is.", "copy"),
    "store": Type("Writes a value to a slice of a result.", "store", (_ROWS, _COLUMNS)),
    SYNTHETIC: Type("Only a cost: it moves bytes or keeps the compute core busy.", "work", _COSTS),
    "embedding": Type("The row of a table that each sequence's index names.", "embed"),
    "rope": Type("Rotates each head by its angles.", "rotated"),
    "attention": Type("Puts k and v in the cache, and attends up to there.", "attend"),
    "argmax": Type("The column of each row's largest value.", "best"),
    "top_k": Type("The columns of each row's k largest fp32 scores.", "picks", (Field("k", "Picks", 2),)),
    "chosen_linear": Type("x times each picked matrix of a stacked weight.", "expert"),
    "mix_experts": Type("The picks' results, weighted by the softmax of their scores.", "mix"),
    "add_low_rank": Type(
        "y, plus a thin activation times the stacked matrix that an index picks.", "adapted"
    ),
    "repeat": Type(
        "Layers, each of which takes the last one's result.", "layers", (Field("count", "Layers"),)
    ),
}
TENSOR_TYPES = {
    "micro_ops": ("input", "weight", "result"),
    "graph": ("input", "weight", "cache", "index", "table"),
}
OP_TYPES = {
    "micro_ops": ("load", "load_tiles", "linear", "rms_norm", "add", "silu_mul", "copy", "store", SYNTHETIC),
    "graph": (
        *("linear", "matmul", "rms_norm", "layer_norm", "silu_mul", "copy", "embedding", "rope"),
        *("attention", "softmax", "argmax", *binary.FUNCTIONS, "affine", "clamp", *unary.FUNCTIONS),
    ),
}

_SEPARATORS = {"shape": " x ", "rows": ":", "columns": ":", "values": " "}
_WORDS = ("op", "kind")


def takes_tensor(type: str) -> bool:
    return "tensor" in KEYS.get(type, [set()])[0]


def as_typed(key: str, value: Any) -> str:
    if isinstance(value, list):
        return _SEPARATORS[key].join(map(str, value))
    return "" if value is None else str(value)


def from_typed(key: str, text: str | None) -> object:
    """What makes no sense stays text, for the scenario's check to refuse at its node."""
    if not (text := (text or "").strip()) or key in _WORDS:
        return text or None
    if key not in _SEPARATORS or text in ("last", "seeded"):
        return _number(text)
    parts = re.split(r"[\s,:x*\u00d7\[\]]+", text)
    return None if text == "all" else [_number(part) for part in parts if part]


def _number(text: str) -> object:
    with suppress(ValueError):
        return int(text) if text.lstrip("-").isdigit() else float(text)
    return text
