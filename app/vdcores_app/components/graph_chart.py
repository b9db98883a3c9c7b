"""A Graphviz picture. The browser lays it out, and the tab is frozen meanwhile."""

import graphviz
import streamlit as st

from vdcores_app.charts.operators import MOST_EDGES


def graph_chart(dot: graphviz.Digraph, key: str | None = None) -> None:
    edges = sum(line.split()[1:2] == ["->"] for line in dot.body)
    if edges > MOST_EDGES:
        st.info(f"It has {edges:,} edges. Up to {MOST_EDGES} are drawn; a DOT export holds them all.")
        return
    st.container(key=key, horizontal_alignment="center").graphviz_chart(dot)
