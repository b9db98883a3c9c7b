"""A widget for each setting, made from the declaration in `Settings`."""

from typing import Any, Literal, get_args, get_origin

import streamlit as st

from vdcores.formats.scenario import Scenario
from vdcores.settings import Settings
from vdcores_app.components.text import plain

_FIXED = " It cannot apply here, because this scenario writes its sizes as numbers."


def settings_form(scenario: Scenario, key: str) -> None:
    """The widgets start from the scenario's settings, and start again when `key` changes."""
    for name, value in _starting_values(scenario).items():
        declared, label = Settings.model_fields[name], name.replace("_", " ")
        fixed = name in scenario.inapplicable
        about = plain((declared.description or "") + (_FIXED if fixed else ""))
        common: dict[str, Any] = {"key": f"{key}.{name}", "help": about, "disabled": fixed}
        if declared.annotation is bool:
            st.toggle(label, value, **common)
        elif get_origin(declared.annotation) is Literal:
            options = get_args(declared.annotation)
            st.selectbox(label, options, options.index(value), **common)
        else:
            st.text_input(label, value, **common)


def changed_settings(scenario: Scenario, key: str) -> dict[str, object]:
    """What the user changed in the form. It acts as `--set` would."""
    entered = {name: st.session_state[f"{key}.{name}"] for name in Settings.model_fields}
    return {
        name: entered[name] for name, value in _starting_values(scenario).items() if entered[name] != value
    }


def _starting_values(scenario: Scenario) -> dict[str, Any]:
    return {name: _for_widget(value) for name, value in scenario.settings}


def _for_widget(value: object) -> str | bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "auto" if value is None else str(value)
