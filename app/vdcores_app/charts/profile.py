"""Plotly figures of where a run's time and bandwidth went."""

import html
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from vdcores.analysis.profile import Activity, Budget, Lane
from vdcores.graph.tensor import Array
from vdcores_app.charts.legend import CAUSES, LANES, Entry

_MOST_OPERATORS = 10


def bandwidth(activity: Activity) -> go.Figure:
    figure = _figure("µs", "GB/s", hovermode="x unified")
    for lane in (Lane.TILES, Lane.OPERANDS, Lane.STORE):
        _add_curve(figure, activity, activity.gb_s[lane], LANES[lane], width=0, stack="all")
    return figure


def busy_cores(activity: Activity) -> go.Figure:
    figure = _figure("µs", "SMs", hovermode="x unified")
    for lane, entry in LANES.items():
        _add_curve(figure, activity, activity.busy_sms[lane], entry, width=1.5)
    return figure


def waiting_by_lane(budget: Budget) -> go.Figure:
    figure = _bars([entry.name for entry in LANES.values()])
    _add_waits(figure, budget.waiting_us.sum(axis=1))
    return figure


def compute_by_operator(budget: Budget, operators: Sequence[str]) -> go.Figure:
    """The compute core's time, longest operator first. The shortest share one bar."""
    times = np.column_stack([budget.busy_us[Lane.COMPUTE], budget.waiting_us[Lane.COMPUTE]])
    order = [index for index in np.argsort(-times.sum(axis=1)) if times[index].any()]
    longest, rest = order[:_MOST_OPERATORS], order[_MOST_OPERATORS:]
    names, rows = [operators[index] for index in longest], times[longest]
    if rest:
        names, rows = [*names, f"{len(rest)} others"], np.vstack([rows, times[rest].sum(axis=0)])
    figure = _bars(names)
    _add_bar(figure, rows[:, 0], Entry("computing", LANES[Lane.COMPUTE].colour))
    _add_waits(figure, rows[:, 1:])
    return figure


def _figure(x_title: str, y_title: str | None, **layout: object) -> go.Figure:
    return go.Figure(
        layout={
            "height": 360,
            "margin": {"l": 0, "r": 0, "t": 30, "b": 0},
            "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0, "traceorder": "normal"},
            "showlegend": True,
            "xaxis": {"title": x_title, "hoverformat": ",.2f"},
            "yaxis": {"title": y_title, "hoverformat": ",.1f", "rangemode": "tozero"},
            **layout,
        }
    )


def _add_curve(
    figure: go.Figure, activity: Activity, values: Array, entry: Entry, width: float, stack: str | None = None
) -> None:
    bin_us = activity.bin_ns / 1e3
    figure.add_scatter(
        x=(np.arange(len(values)) + 0.5) * bin_us,
        y=values,
        name=entry.name,
        mode="lines",
        line={"color": entry.colour, "width": width},
        fillcolor=entry.colour,
        stackgroup=stack,
    )


def _bars(names: Sequence[str]) -> go.Figure:
    figure = _figure("µs on the mean SM", None, barmode="stack")
    labels = [html.escape(name, quote=False) for name in names]  # Plotly reads tags in text
    return figure.update_yaxes(tickvals=list(range(len(names))), ticktext=labels, autorange="reversed")


def _add_bar(figure: go.Figure, values: Array, entry: Entry) -> None:
    hover = f"{entry.name}: %{{x:,.2f}} µs<extra></extra>"
    figure.add_bar(x=values, name=entry.name, orientation="h", marker_color=entry.colour, hovertemplate=hover)


def _add_waits(figure: go.Figure, waiting_us: Array) -> None:
    for cause, entry in CAUSES.items():
        if waiting_us[:, cause].any():
            _add_bar(figure, waiting_us[:, cause], entry)
