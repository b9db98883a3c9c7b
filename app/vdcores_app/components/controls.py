"""The sidebar: choose a scenario, set it up and run it."""

import streamlit as st

from vdcores_app.components.settings_form import changed_settings, settings_form
from vdcores_app.components.text import plain
from vdcores_app.session import Session, recorded_runs

_BACKEND_HELP = (
    "**cuda** measures on this machine's Hopper GPU. **sim** predicts the times, and needs no GPU. "
    "**auto** takes cuda where it can."
)


def controls(session: Session) -> None:
    st.header("VDCores Workbench", anchor=False)
    _scenario_picker(session)
    _run_controls(session)
    st.file_uploader(
        "Or open a scenario, a model's config.json or a saved run",
        key="upload",
        on_change=_upload,
        args=(session,),
    )
    if recorded := recorded_runs():
        st.caption("Recorded on a GPU")
        for path in recorded:
            st.button(
                plain(path.stem),
                key=f"recorded.{path.stem}",
                icon=":material/history:",
                type="tertiary",
                on_click=session.open_recorded,
                args=(path,),
            )


def _scenario_picker(session: Session) -> None:
    st.session_state.scenario = session.choice
    st.selectbox(
        "Scenario",
        session.choices(),
        key="scenario",
        on_change=lambda: session.pick(st.session_state.scenario),
    )
    if session.scenario.description:
        st.caption(plain(session.scenario.description))


def _run_controls(session: Session) -> None:
    form = f"settings.{session.revision}"
    st.radio("Back end", ["auto", "cuda", "sim"], key="backend", horizontal=True, help=_BACKEND_HELP)
    st.button(
        "Run",
        key="run",
        type="primary",
        icon=":material/play_arrow:",
        width="stretch",
        disabled=session.pending is not None,
        on_click=lambda: session.start(
            changed_settings(session.scenario, form), st.session_state.backend, st.session_state.check
        ),
    )
    with st.expander("Settings"):
        settings_form(session.scenario, form, session.gpus)
        st.toggle("check values", key="check", help="Also compare the results with the plain reference.")


def _upload(session: Session) -> None:
    if file := st.session_state.upload:
        session.upload(file.name, file.getvalue())
