"""The rectangles of a Gantt chart, against a trace worked out by hand."""

import numpy as np
import pytest
from tests.analysis.traces import compute, hand_over, trace_of

from vdcores.analysis.coverage import overlap_by_operator
from vdcores.analysis.metrics import overlap
from vdcores.analysis.profile import Lane, into_lanes
from vdcores.errors import InputError
from vdcores_app.report.bars import bars, busy_shares, overviews
from vdcores_app.report.selection import Selection

LANES = into_lanes(hand_over())


def excerpt(trace=LANES, **selection):
    return Selection(**selection).settled([trace])


def test_loads_in_flight_together_share_their_row():
    work = bars(LANES, excerpt(sms=[0], lanes=[Lane.TILES]), None).work
    assert work[["start_ns", "top", "height"]].tolist() == [(0, 0, 0.5), (100, 0.5, 0.5), (2100, 0, 0.5)]


def test_a_window_keeps_the_spans_that_reach_into_it():
    drawn = bars(LANES, excerpt(window=(3900, 5500)), None)
    assert drawn.work["start_ns"].tolist() == [3200, 4100, 5000]
    assert drawn.spans == 3


def test_a_bin_counts_overlapping_spans_once():
    shares = busy_shares(LANES, excerpt(), 10)
    assert shares[0, Lane.TILES, :4] == pytest.approx([1, 0.2, 0.9, 0])
    assert shares[1, Lane.STORE, 7:] == pytest.approx([0, 0.5, 1])


def test_bins_lose_no_span_however_brief():
    lanes = into_lanes(
        trace_of(*(compute(0, 0, at, at, at, at + ns) for at, ns in [(0, 1), (550, 0), (999, 1)]))
    )
    work = bars(lanes, excerpt(lanes), 10).work
    assert work[["start_ns", "end_ns"]].tolist() == [(0, 100), (500, 600), (900, 1000)]


def test_bins_keep_the_busy_time(tiny_run):
    lanes = into_lanes(tiny_run.trace)
    chosen = excerpt(lanes, lanes=[Lane.COMPUTE])
    exact, binned = (bars(lanes, chosen, bins).work for bins in (None, 200))
    length = binned["end_ns"] - binned["start_ns"]
    rounding = length @ binned["height"] - (exact["end_ns"] - exact["start_ns"]).sum()
    assert 0 <= rounding <= length.sum() / 16


def test_a_window_takes_its_share_of_a_loads_bytes():
    (head,) = overviews([LANES], excerpt(window=(2100, 2400)), 3)
    assert head.gb_s == pytest.approx([1000 / 900] * 3)


@pytest.mark.parametrize(
    ("selection", "message"), [({"window": (11_000, 12_000)}, "0 to 10 µs"), ({"sms": [2]}, "no SM 2")]
)
def test_a_selection_outside_the_trace_is_refused(selection, message):
    with pytest.raises(InputError, match=message):
        excerpt(**selection)


def test_overlap_by_operator(tiny_run):
    assert overlap_by_operator(LANES) == pytest.approx({"a": 500 / 2100, "b": 0})
    lanes = into_lanes(tiny_run.trace)
    start, end, operator = lanes.select(Lane.COMPUTE, "start_ns", "end_ns", "operator")
    shares = overlap_by_operator(lanes)
    each = [shares.get(lanes.operators[index], 0) for index in operator]
    assert np.average(each, weights=end - start) == pytest.approx(overlap(tiny_run.trace))
