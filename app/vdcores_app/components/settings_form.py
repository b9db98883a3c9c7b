"""A widget for each setting, made from the declaration in `Settings`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

import streamlit as st

from vdcores.formats.scenario import Scenario
from vdcores.settings import Settings
from vdcores_app import figures
from vdcores_app.components.text import plain

_BY_OPERATOR = "operator_granularity"


def settings_form(scenario: Scenario, key: str, gpus: Sequence[str]) -> None:
    """The widgets start from the scenario's settings, and start again when `key` changes.

    A setting that could name a file or a function is a list to choose from, and never free text.
    """
    for name, value in _starting_values(scenario).items():
        declared, label = Settings.model_fields[name], name.replace("_", " ")
        why = scenario.why_inapplicable.get(name)
        about = plain(
            f"{declared.description} It cannot apply here, as {why}." if why else str(declared.description)
        )
        common: dict[str, Any] = {"key": f"{key}.{name}", "help": about, "disabled": bool(why)}
        if declared.annotation is bool:
            st.toggle(label, value, **common)
        elif name == "gpu" or get_origin(declared.annotation) is Literal:
            options = list(
                dict.fromkeys([*(gpus if name == "gpu" else get_args(declared.annotation)), value])
            )
            st.selectbox(label, options, options.index(value), **common)
        else:
            st.text_input(
                label, value, placeholder="NAME=4KB, NAME=32KB" if name == _BY_OPERATOR else None, **common
            )


def changed_settings(scenario: Scenario, key: str) -> dict[str, object]:
    """What the user changed in the form. It acts as `--set` would."""
    entered = {name: st.session_state[f"{key}.{name}"] for name in Settings.model_fields}
    changed = {
        name: entered[name] for name, value in _starting_values(scenario).items() if entered[name] != value
    }
    if _BY_OPERATOR in changed:
        pairs = (item.rpartition("=") for item in changed[_BY_OPERATOR].split(",") if item.strip())
        changed[_BY_OPERATOR] = {name.strip(): size.strip() for name, _, size in pairs}
    return changed


def _starting_values(scenario: Scenario) -> dict[str, Any]:
    return {name: _for_widget(value) for name, value in scenario.settings}


def _for_widget(value: object) -> str | bool:
    if isinstance(value, bool):
        return value
    return figures.pairs(value) if isinstance(value, Mapping) else figures.setting(value)
