"""The top of a run's page: what was run, where its figures come from, and the figures."""

import re
import tempfile
from pathlib import Path

import streamlit as st

from vdcores.analysis.run import Run
from vdcores.formats.vdrun import save_run
from vdcores_app import figures
from vdcores_app.components.text import plain
from vdcores_app.launch import RUN_SUFFIX
from vdcores_app.view import Origin, RunView

_ICONS = {"floor": "check_circle", "operator": "hourglass_bottom", "advice": "lightbulb"}


def overview(view: RunView) -> None:
    summary = view.run.summary
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(plain(summary.scenario), anchor=False, width="content")
        st.markdown(_badges(view), width="stretch")
        st.download_button(
            "Download run",
            lambda: _file_bytes(view.run),
            file_name=re.sub(r"[^\w.-]+", "-", summary.scenario) + RUN_SUFFIX,
            icon=":material/download:",
            on_click="ignore",
        )
    headline = figures.headline(summary)
    for column, figure in zip(st.columns(len(headline), border=True), headline, strict=True):
        with column.container(gap=None):
            st.metric(figure.name, figure.value, help=figure.meaning)
            st.caption(figure.note)


def findings(view: RunView) -> None:
    with st.container(border=True, gap="xsmall"):
        for finding in view.findings:
            st.markdown(f":material/{_ICONS.get(finding.kind, 'speed')}: &nbsp;{plain(finding.text)}")


def _badges(view: RunView) -> str:
    summary = view.run.summary
    colour = "green" if summary.timing == "measured" else "orange"
    origin = view.origin.value + ("" if view.origin is Origin.FRESH else f", {summary.created[:10]}")
    badges = [(colour, figures.provenance(summary)), ("gray", origin)]
    if settings := view.unusual_settings():
        badges.append(("violet", figures.pairs(settings)))
    badges += [("red", note) for note in figures.notes(summary)]
    if checked := figures.values_checked(summary):
        badges.append(("blue", checked))
    return " ".join(f":{colour}-badge[{plain(text)}]" for colour, text in badges)


def _file_bytes(run: Run) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"run{RUN_SUFFIX}"
        save_run(run, path)
        return path.read_bytes()
