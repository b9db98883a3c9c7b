"""Run a scenario, and see what each virtual core did."""

import streamlit as st

from vdcores_app import figures
from vdcores_app.components.breakdown import breakdown
from vdcores_app.components.controls import controls
from vdcores_app.components.gantt import gantt
from vdcores_app.components.overview import findings, overview
from vdcores_app.components.text import plain
from vdcores_app.session import Session
from vdcores_app.view import RunView

_DECOUPLED = "Each starts a micro-op as soon as its inputs are there, so loads run ahead while compute waits."
_MODES = {
    "coupled": "This run is coupled, as kernels are: no load starts before its operator's inputs are there.",
    "kernels": "This run has a kernel for each operator: nothing starts until the one before has ended.",
}


def run_page() -> None:
    session: Session = st.session_state.session
    with st.sidebar:
        controls(session)
    notices = st.container()
    if session.error:
        notices.error(plain(session.error), icon=":material/error:")
    if session.view:
        _show(session.view)
    if session.pending:
        with notices, st.spinner("Compiling and running…", show_time=True):
            session.finish()
        st.rerun()


def _show(view: RunView) -> None:
    overview(view)
    above_chart, mode = st.container(), str(view.run.settings.get("mode"))
    st.markdown(
        "Each SM acts as separate **load**, **compute** and **store** cores. "
        f"{_MODES.get(mode, _DECOUPLED)} :gray[Below is one step ({figures.basis(view.run.summary)}). "
        "Bars are work and the thin lines under them are waits. Scroll to zoom, drag to pan, point for more.]"
    )
    gantt(view.gantt, key=f"gantt-{view.key}")
    with above_chart:  # last, so that the chart does not wait for them
        findings(view)
    breakdown(view)
