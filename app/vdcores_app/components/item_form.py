"""The form of one tensor or op, new or existing."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from vdcores_app.assembly.draft import Draft
from vdcores_app.assembly.fields import PLACING, TYPES, Field, as_typed, from_typed, takes_tensor
from vdcores_app.assembly.items import SECTIONS, Item, operands
from vdcores_app.assembly.offers import offered_inputs, operand_choices, tensor_choices


def item_form(draft: Draft, type: str, item: Item | None, key: str) -> dict[str, Any]:
    """Draws the widgets, and gives the fields that they now stand for."""
    defaults: dict[str, Any] = {field.key: field.default for field in TYPES[type].fields}
    current = item.fields if item else defaults
    values: dict[str, Any] = {}
    if draft.form == "micro_ops" and takes_tensor(type):
        choices = tensor_choices(draft, type)
        values["tensor"] = _choice("Tensor", choices, current.get("tensor", next(iter(choices), None)), key)
    if names := operands(draft.form, type):
        chosen = item.inputs if item else offered_inputs(draft, type)
        values["inputs"] = _inputs(draft, names, chosen, item, key)
    values |= _fields([f for f in TYPES[type].fields if current.get("kind") != "values"], current, key)
    if draft.form == "micro_ops" and type not in SECTIONS:
        with st.expander("Waits and placement"):
            after = current.get("after", [])
            others = dict.fromkeys([*after, *(op.name for op in draft.ops if op is not item)])
            values["after"] = st.multiselect("Waits for", list(others), after, key=f"{key}.after") or None
            values |= _fields(PLACING, current, key)
    return values


def _inputs(
    draft: Draft, names: Sequence[str], chosen: Sequence[str | None], item: Item | None, key: str
) -> list[str]:
    values = []
    for number, (name, cell) in enumerate(zip(names, _cells(len(names)), strict=True)):
        with cell:
            choices = [choice for choice in operand_choices(draft, name) if not item or choice != item.name]
            label = name if len(name) == 1 else name.capitalize()
            values.append(_choice(label, choices, chosen[number] if number < len(chosen) else None, key))
    return [value for value in values if value]


def _choice(label: str, choices: list[str], chosen: str | None, key: str) -> str | None:
    """A name that no longer exists stays on offer, so that the form shows what the document says."""
    options = list(dict.fromkeys([*choices, *filter(None, [chosen])]))
    index = options.index(chosen) if chosen else None
    hint = "none" if options else "add one first"
    return st.selectbox(label, options, index, key=f"{key}.{label}", placeholder=hint)


def _fields(fields: Sequence[Field], current: dict[str, Any], key: str) -> dict[str, object]:
    values: dict[str, object] = {}
    for field, cell in zip(fields, _cells(len(fields)), strict=True):
        text = as_typed(field.key, current.get(field.key))
        with cell:
            if field.choices:
                values[field.key] = _choice(field.label, list(field.choices), text, key)
            else:
                typed = st.text_input(field.label, text, key=f"{key}.{field.key}", placeholder=field.hint)
                values[field.key] = from_typed(field.key, typed)
    return values


def _cells(count: int) -> list[Any]:
    """Two to a row, except that an odd one out has the first row to itself."""
    rows = [1] * (count % 2) + [2] * (count // 2)
    return [cell for size in rows for cell in st.columns(size)]
