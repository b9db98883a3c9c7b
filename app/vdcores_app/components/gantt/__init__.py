"""The zoomable Gantt chart of virtual cores: a canvas in a Streamlit component, with no build step."""

from functools import cache
from pathlib import Path

import streamlit as st

_SCRIPTS = ("trace.js", "format.js", "layout.js", "raster.js", "draw.js", "hover.js", "chart.js")


@cache
def _source(*names: str) -> str:
    return "\n".join((Path(__file__).parent / name).read_text(encoding="utf-8") for name in names)


def gantt(payload: bytes, key: str) -> None:
    """Shows what `payload.encode` made. A new `key` starts a new chart; the same one keeps its zoom."""
    # A component belongs to one Streamlit runtime, so it is declared on each use, not on import.
    mount = st.components.v2.component(
        "vdcores_gantt", html=_source("chart.html"), css=_source("chart.css"), js=_source(*_SCRIPTS)
    )
    mount(data=payload, key=key)
