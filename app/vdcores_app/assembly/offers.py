"""What the forms offer for each choice, likeliest first, and the next step to suggest."""

from vdcores_app.assembly.draft import Draft
from vdcores_app.assembly.items import SYNTHETIC, Item, operands

_TENSORS = {"load": ("input", "result", "weight"), "load_tiles": ("weight",), "store": ("result",)}
_TENSOR_OPERANDS = {
    "weight": ("weight",),
    "optional weight": ("weight",),
    "optional bias": ("weight",),
    "left matrix": ("weight", "input"),
    "right matrix": ("weight", "input"),
    "table": ("weight", "table"),
    "cache": ("cache",),
    "index": ("index",),
    "picks": ("index", "top_k"),
    "position": ("index",),
}
_PAIR = ("a", "b")  # either may be a weight vector

# For a first matrix-vector product: the type that is still missing, and what to say about it.
_STEPS = {
    "input": "Add an **input** tensor: the vector.",
    "weight": "Add a **weight** tensor: the matrix.",
    "result": "Add a **result** tensor, for the product to go to.",
    "load": "Add a **load**, to bring the input into shared memory.",
    "load_tiles": "Add a **load_tiles**, to stream the weight.",
    "linear": "Add a **linear**, to multiply them.",
    "store": "Add a **store**, to write the product to the result.",
}
_ONLY_MICRO_OPS = ("result", "load", "load_tiles", "store")


def tensor_choices(draft: Draft, type: str) -> list[str]:
    used = {op.fields.get("tensor") for op in draft.ops}
    names = [item.name for wanted in _TENSORS[type] for item in reversed(draft.items) if item.type == wanted]
    return sorted(names, key=used.__contains__)


def operand_choices(draft: Draft, operand: str) -> list[str]:
    used = {name for op in draft.ops for name in op.inputs}
    fitting = [item for item in reversed(draft.items) if _fits(draft.form, item, operand)]
    fitting.sort(
        key=lambda item: (item.type == "weight" and operand in _PAIR, len(item.scope), item.name in used)
    )
    return [item.name for item in fitting]


def offered_inputs(draft: Draft, type: str) -> list[str | None]:
    offered: list[str | None] = []
    for operand in (name for name in operands(draft.form, type) if not name.startswith("optional")):
        offered.append(next((name for name in operand_choices(draft, operand) if name not in offered), None))
    return offered


def next_step(draft: Draft) -> tuple[str, str] | None:
    """The type to add next and the words for it, while the draft is on its way to a first product."""
    steps = [type for type in _STEPS if draft.form == "micro_ops" or type not in _ONLY_MICRO_OPS]
    present = sorted(item.type for item in draft.items)
    if draft.form == "model" or len(present) >= len(steps) or present != sorted(steps[: len(present)]):
        return None
    type = steps[len(present)]
    return type, f"Step {len(present) + 1} of {len(steps)} to a matrix-vector product. {_STEPS[type]}"


def _fits(form: str, item: Item, operand: str) -> bool:
    if form == "graph":
        if types := _TENSOR_OPERANDS.get(operand):
            return item.type in types
        return item.type == "input" or not item.is_tensor or (item.type == "weight" and operand in _PAIR)
    if operand == "weight tiles":
        return item.type == "load_tiles"
    return not item.is_tensor and item.type not in ("load_tiles", "store", SYNTHETIC)
