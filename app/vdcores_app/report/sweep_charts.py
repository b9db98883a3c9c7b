"""A sweep in Plotly, for a page that may be printed: nothing needs a click."""

import html
from collections.abc import Iterable

import plotly.graph_objects as go
from plotly.colors import qualitative

from vdcores.analysis.run import Summary
from vdcores.sweep import Point, Sweep
from vdcores_app import figures

_MOST_SERIES = 12  # with more, a legend or a label in each cell cannot be read

Series = dict[str, dict[str, Summary]]  # by the other settings, then by the value along the axis


def grid(sweep: Sweep) -> dict[str, list[str]]:
    """Each swept setting's values, as text."""
    return {
        name: list(dict.fromkeys(figures.setting(point.settings[name]) for point in sweep.points))
        for name in sweep.best.settings
    }


def charts(sweep: Sweep) -> dict[str, go.Figure]:
    values = grid(sweep)
    axis = max(values, key=lambda name: len(values[name]))
    series, ticks = _series(sweep.points, axis), list(map(_text, values[axis]))
    made = {f"Latency by {axis}": _curves(series, ticks), "Program size against latency": _sizes(series)}
    return made | ({"Every combination, in µs": _heat_map(series, ticks)} if len(series) > 1 else {})


def _series(points: Iterable[Point], axis: str) -> Series:
    series: Series = {}
    for point in points:
        if point.summary:
            others = figures.pairs({name: value for name, value in point.settings.items() if name != axis})
            series.setdefault(_text(others), {})[_text(figures.setting(point.settings[axis]))] = point.summary
    return series


def _curves(series: Series, ticks: list[str]) -> go.Figure:
    """The bars are the measured spread, or the simulator's error."""
    figure = _figure(series).update_xaxes(type="category", categoryarray=ticks)
    for name, runs in series.items():
        doubt = {"array": [run.uncertainty_us(run.latency_us) for run in runs.values()], "thickness": 1}
        latencies = [run.latency_us for run in runs.values()]
        figure.add_scatter(x=list(runs), y=latencies, name=name, mode="lines+markers", error_y=doubt)
    return figure


def _sizes(series: Series) -> go.Figure:
    figure = _figure(series).update_xaxes(title="program, KB", rangemode="tozero")
    for name, runs in series.items():
        sizes, latencies = zip(
            *((run.program_bytes / 1024, run.latency_us) for run in runs.values()), strict=True
        )
        figure.add_scatter(
            x=sizes, y=latencies, name=name, mode="markers", marker_size=8, hovertext=list(runs)
        )
    return figure


def _heat_map(series: Series, ticks: list[str]) -> go.Figure:
    cells = [[runs[tick].latency_us if tick in runs else None for tick in ticks] for runs in series.values()]
    labels = "%{z:,.1f}" if max(len(series), len(ticks)) <= _MOST_SERIES else None
    shades = {"colorscale": ["#e8f0fc", "#2a5f9e"], "showscale": labels is None, "xgap": 2, "ygap": 2}
    figure = go.Figure(
        go.Heatmap(x=ticks, y=list(series), z=cells, texttemplate=labels, hoverongaps=False, **shades)
    )
    axis = {"type": "category", "showgrid": False}
    height = min(60 + 36 * len(series), 600)
    return figure.update_layout(height=height, margin=dict.fromkeys("lrtb", 0), xaxis=axis, yaxis=axis)


def _figure(series: Series) -> go.Figure:
    return go.Figure(
        layout={
            "height": 320,
            "margin": {"l": 0, "r": 0, "t": 30, "b": 0},
            "colorway": qualitative.D3,
            "showlegend": 1 < len(series) <= _MOST_SERIES,
            "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
            "yaxis": {"title": "µs", "rangemode": "tozero"},
        }
    )


def _text(name: str) -> str:
    return html.escape(name, quote=False)
