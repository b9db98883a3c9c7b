"""What all the Plotly figures share."""

import html
from collections.abc import Sequence

import plotly.graph_objects as go

_FEWEST_ROWS = 4


def escaped(name: str) -> str:
    """Plotly reads tags in text, and names may hold angle brackets."""
    return html.escape(name, quote=False)


def new_figure(x_title: str, y_title: str | None, **layout: object) -> go.Figure:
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


def name_rows(figure: go.Figure, names: Sequence[str]) -> go.Figure:
    """Of horizontal bars, from the top. One or two bars do not swell to fill the chart."""
    labels = [escaped(name) for name in names]
    rows = [max(len(names), _FEWEST_ROWS) - 0.5, -0.5]
    return figure.update_yaxes(
        tickvals=list(range(len(names))), ticktext=labels, range=rows, showgrid=False, zeroline=False
    )
