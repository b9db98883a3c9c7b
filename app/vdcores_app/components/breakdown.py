"""The tabs under the Gantt chart."""

import json

import plotly.graph_objects as go
import streamlit as st

from vdcores.errors import InputError
from vdcores_app import figures
from vdcores_app.charts import operators, profile
from vdcores_app.components.text import plain
from vdcores_app.view import RunView


def breakdown(view: RunView) -> None:
    """Only the open tab is built."""
    contents = {
        "Waiting": _waiting,
        "Over time": _over_time,
        "Operator graph": _operator_graph,
        "Details": _details,
    }
    tabs = st.tabs(list(contents), key="breakdown", on_change="rerun")
    for tab, content in zip(tabs, contents.values(), strict=True):
        if tab.open:
            with tab:
                content(view)


def _waiting(view: RunView) -> None:
    charts = {
        "The compute core's time, by operator": profile.compute_by_operator(view.budget, list(view.colours)),
        "What each virtual core waits for": profile.waiting_by_lane(view.budget),
    }
    _side_by_side(view, charts)


def _over_time(view: RunView) -> None:
    charts = {
        "Traffic to and from shared memory": profile.bandwidth(view.activity),
        "Busy virtual cores": profile.busy_cores(view.activity),
    }
    _side_by_side(view, charts)


def _side_by_side(view: RunView, charts: dict[str, go.Figure]) -> None:
    for column, (title, figure) in zip(st.columns(len(charts), gap="large"), charts.items(), strict=True):
        column.markdown(f"**{title}** :gray[({view.run.summary.timing})]")
        column.plotly_chart(figure, key=title, config={"displaylogo": False})


def _operator_graph(view: RunView) -> None:
    try:
        network = operators.operator_graph(view.scenario().graph())
    except InputError as error:
        st.info(plain(f"The graph of this run cannot be rebuilt here: {error}"))
        return
    if len(network) > operators.MOST_NODES:
        st.info(f"This graph has {len(network):,} nodes. Up to {operators.MOST_NODES} are drawn.")
        return
    st.caption("Colours match the Gantt chart. A repeated block is drawn once; dashes lead to its next pass.")
    with st.container(horizontal_alignment="center"):
        st.graphviz_chart(operators.picture(network, view.colours))


def _details(view: RunView) -> None:
    summary = view.run.summary
    rows = figures.details(summary) | {
        "Back end": summary.backend,
        "Created": summary.created,
        "Versions": figures.pairs(summary.versions),
    }
    left, right = st.columns(2, gap="large")
    left.table({name: plain(value) for name, value in rows.items()}, border="horizontal")
    right.code(json.dumps(view.run.scenario, indent=2), "json", height=400)
