"""A Graphviz picture. The browser lays it out, and the tab is frozen meanwhile."""

import graphviz
import streamlit as st

MOST_EDGES = 500
_MOST_CURVED = 150  # 300 long edges take ten seconds to lay out with care
_ROUGH = {"nslimit": "1", "mclimit": "0.2", "splines": "line"}


def graph_chart(dot: graphviz.Digraph, key: str | None = None) -> None:
    edges = sum(line.split()[1:2] == ["->"] for line in dot.body)
    if edges > MOST_EDGES:
        st.info(f"It has {edges:,} edges. Up to {MOST_EDGES} are drawn; a DOT export holds them all.")
        return
    if edges > _MOST_CURVED:
        dot.graph_attr |= _ROUGH
    st.container(key=key, horizontal_alignment="center").graphviz_chart(dot)
