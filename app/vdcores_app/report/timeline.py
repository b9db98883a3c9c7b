"""Which Gantt charts a report shows, for one run or for two on one time axis."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from vdcores.analysis.breakdown import Breakdown
from vdcores.analysis.profile import Lanes
from vdcores_app.charts.legend import operator_colours
from vdcores_app.report.bars import overviews
from vdcores_app.report.gantt import BINS, MOST_SMS, MOST_SPANS, every_sm, gantt
from vdcores_app.report.page import Chart
from vdcores_app.report.selection import Excerpt, Selection

_USUAL_ROWS = 4  # SMs, shared out between the runs
_CLOSE_UP_SPANS = 1_200


def timeline(runs: Mapping[str, Breakdown], selection: Selection) -> list[Chart]:
    """`runs` are by the prefix of their charts' titles."""
    traces = [run.lanes for run in runs.values()]
    few = selection.settled(traces, _USUAL_ROWS // len(runs))
    few = replace(few, sms=few.sms[:MOST_SMS])
    everything = replace(selection, sms=None).settled(traces)
    views = {"Virtual cores": few}
    if max(len(few.spans(lanes)) for lanes in traces) > MOST_SPANS:
        views["A close-up"] = _close_up(traces, few)
    colours = shared_colours(traces)
    charts = [
        gantt(prefix + title, run, excerpt, head, colours)
        for title, excerpt in views.items()
        for (prefix, run), head in zip(runs.items(), overviews(traces, excerpt, BINS), strict=True)
    ]
    return charts + [every_sm(f"{prefix}Every SM", run, everything) for prefix, run in runs.items()]


def shared_colours(traces: list[Lanes]) -> dict[str, str]:
    """An operator has the colour that it has in the first run with it."""
    return {name: colour for lanes in traces[::-1] for name, colour in operator_colours(lanes).items()}


def _close_up(traces: list[Lanes], excerpt: Excerpt) -> Excerpt:
    """A stretch from the middle of the work, with few enough spans to draw each."""
    starts = np.sort(np.concatenate([lanes.columns["start_ns"][excerpt.spans(lanes)] for lanes in traces]))
    first = len(starts) // 2
    start, end = starts[first], starts[first + _CLOSE_UP_SPANS * len(traces) - 1]
    return replace(excerpt, start_ns=float(start), end_ns=float(max(end, start + 1)))
