"""The Assemble page's tools: add, edit, connect and repeat."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from vdcores.gpus import profile
from vdcores.models.config import MAX_LAYERS
from vdcores.settings import Settings
from vdcores_app.assembly import edits
from vdcores_app.assembly.editor import Editor
from vdcores_app.assembly.fields import OP_TYPES, TENSOR_TYPES, TYPES
from vdcores_app.assembly.items import Document, Item, fresh_name, operands
from vdcores_app.assembly.offers import next_step
from vdcores_app.assembly.spread import repeat_across_sms
from vdcores_app.components.item_form import item_form
from vdcores_app.components.text import plain

_WAITS = "something to wait for"


def tools(editor: Editor) -> None:
    if editor.draft.form == "model":
        st.markdown("**This is a model.** Its ops follow from its configuration, and its weights are seeded.")
        st.caption(
            "Change its sizes under **Text**, or open an operator to see the micro-ops that it becomes."
        )
        return
    choices = {"Add": _add, "Edit": _edit, "Connect": _connect, "Repeat": _repeat}
    tool = st.segmented_control(
        "Tool",
        list(choices),
        default="Add",
        required=True,
        key="tool",
        label_visibility="collapsed",
        width="stretch",
    )
    if tool != "Add" and not (editor.draft.items if tool == "Edit" else editor.draft.ops):
        st.caption("There is nothing to work on yet. Start with **Add**.")
    else:
        choices[tool](editor, f"tool.{editor.revision}")


def _apply(editor: Editor, edit: Callable[..., Document], *arguments: Any) -> None:
    editor.apply(edit, *arguments)
    st.rerun()


def _add(editor: Editor, key: str) -> None:
    draft, step = editor.draft, next_step(editor.draft)
    types = [*TENSOR_TYPES[draft.form], *OP_TYPES[draft.form]]
    last = str(st.session_state.get("added"))
    usual = last if last in types else "linear"
    type = st.pills(
        "Tensor or op",
        types,
        default=step[0] if step else usual,
        required=True,
        key=f"{key}.type",
        format_func=lambda type: ":material/grid_on: " * (type in TENSOR_TYPES[draft.form]) + type,
        label_visibility="collapsed",
    )
    st.caption(TYPES[type].about)
    key, repeats = f"{key}.{type}", {op.name: op.place for op in draft.ops if op.type == "repeat"}
    with st.form(key, border=False):
        name = st.text_input("Name", fresh_name(draft.document, TYPES[type].name), key=f"{key}.name")
        fields, inside = item_form(draft, type, None, key), None
        if repeats and type not in ("input", "index", "table"):
            inside = st.selectbox("Inside", list(repeats), None, placeholder="no repeat", key=f"{key}.scope")
        if st.form_submit_button(f"Add {type}", type="primary", icon=":material/add:", width="stretch"):
            st.session_state.added = type
            _apply(editor, edits.add, type, name.strip(), fields, repeats.get(inside or "", ()))


def _pick(label: str, choices: list[Item], key: str, default: int = 0) -> Item:
    """The choice outlasts an edit, for as long as an item of that name and type is there."""
    titles = [f"{item.name}  ({item.type})" for item in choices]
    memory = st.session_state.setdefault("picked", {})
    index = titles.index(memory[label]) if memory.get(label) in titles else default
    memory[label] = title = st.selectbox(label, titles, index, key=f"{key}.{label}")
    return choices[titles.index(title)]


def _edit(editor: Editor, key: str) -> None:
    draft = editor.draft
    faulty = [n for n, item in enumerate(draft.items) if draft.problem and item.place in draft.problem.places]
    item = _pick("Tensor or op", draft.items, key, next(iter(faulty), len(draft.items) - 1))
    key = f"{key}.{item.place}"
    with st.form(key, border=False):
        name = st.text_input("Name", item.name, key=f"{key}.name")
        fields = item_form(draft, item.type, item, key)
        with st.container(horizontal=True):
            if st.form_submit_button("Apply", type="primary", icon=":material/check:", width="stretch"):
                _apply(editor, edits.change, item.place, name.strip(), fields)
            if st.form_submit_button("Delete", icon=":material/delete:", width="stretch"):
                _apply(editor, edits.delete, item.place)


def _connect(editor: Editor, key: str) -> None:
    draft, is_micro = editor.draft, editor.draft.form == "micro_ops"
    producer = _pick("From", draft.ops if is_micro else draft.items, key)
    consumer = _pick("To", draft.ops, key, len(draft.ops) - 1)
    names = operands(draft.form, consumer.type)
    role = st.selectbox("As", [_WAITS, *names] if is_micro else names, key=f"{key}.as.{consumer.type}")
    st.caption(plain(f"{consumer.name} now depends on {', '.join(consumer.needs[:12]) or 'nothing'}."))
    with st.container(horizontal=True):
        if st.button("Connect", type="primary", icon=":material/link:", width="stretch", key="connect"):
            operand = None if role == _WAITS else names.index(role)
            _apply(editor, edits.connect, producer.name, consumer.place, operand)
        if st.button("Disconnect", icon=":material/link_off:", width="stretch"):
            _apply(editor, edits.disconnect, producer.name, consumer.place)


def _repeat(editor: Editor, key: str) -> None:
    draft = editor.draft
    edit: Callable[..., Document]
    if draft.form == "micro_ops":
        st.caption(
            "Each SM gets a copy. Real micro-ops go as whole tasks, and share out the weight's rows and the "
            "result's columns. Synthetic ones keep their full cost."
        )
        names, unit, most = [op.name for op in draft.ops], "SMs", profile(Settings().gpu).sms
        label, edit = "Repeat across SMs", repeat_across_sms
    else:
        st.caption(
            "The compiler spreads each tensor op over the SMs. Here ops become a layer that runs again on "
            "its own result, with new weights each time."
        )
        names, unit, most = [op.name for op in draft.ops if op.scope == ("graph",)], "Layers", MAX_LAYERS
        label, edit = "Repeat as layers", edits.repeat_as_layers
    with st.form(f"{key}.repeat", border=False):
        chosen = st.multiselect("Ops", names, placeholder="all of them", key=f"{key}.ops") or names
        count = st.number_input(unit, 2, most, 4, key=f"{key}.count")
        if st.form_submit_button(label, type="primary", icon=":material/content_copy:", width="stretch"):
            _apply(editor, edit, chosen, count)
