"""Run a scenario, and see what each virtual core did."""

import streamlit as st

from vdcores_app import figures
from vdcores_app.components.breakdown import breakdown
from vdcores_app.components.controls import controls
from vdcores_app.components.gantt import gantt
from vdcores_app.components.overview import overview
from vdcores_app.components.text import plain
from vdcores_app.session import Session
from vdcores_app.view import RunView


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
    summary = view.run.summary
    overview(view)
    st.markdown(
        "Each SM acts as separate **load**, **compute** and **store** cores. Each starts a micro-op as soon "
        "as its inputs are there, so loads run ahead while compute waits. "
        f":gray[Below is one {summary.timing} launch of {figures.duration(summary.traced_latency_us)}. "
        "Bars are work and the thin lines under them are waits. Scroll to zoom, drag to pan, point for more.]"
    )
    gantt(view.gantt, key=f"gantt-{view.key}")
    breakdown(view)
