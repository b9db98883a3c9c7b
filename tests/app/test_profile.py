"""The figures behind the charts, on a trace small enough to work out by hand."""

import numpy as np
import pytest

from vdcores.analysis.profile import Lane, activity, budget, into_lanes, leading_operators
from vdcores.analysis.trace import SPAN, Cause, Core, Label, Trace


def span(sm, core, label, start, end, **fields):
    row = np.zeros(1, SPAN)
    times = {"reached_ns": start, "turn_ns": start, "start_ns": start, "end_ns": end}
    for name, value in ({"sm": sm, "core": core, "label": label} | times | fields).items():
        row[name] = value
    return row


@pytest.fixture
def lanes():
    waits = {"first_cause": Cause.DEPENDENCY, "second_cause": Cause.DATA}
    spans = [
        span(1, Core.COMPUTE, 1, 3000, 4000, iteration=5, reached_ns=0, turn_ns=2000, **waits),
        span(0, Core.LOAD, 0, 500, 1500, bytes=1000),
        span(0, Core.LOAD, 0, 0, 1000, bytes=1000),
        span(0, Core.LOAD, 0, 0, 1000, bytes=3000, flow=1),
        span(0, Core.COMPUTE, 0, 1000, 2000),
        span(0, Core.STORE, 0, 2500, 2500, bytes=500),
    ]
    return into_lanes(Trace(np.concatenate(spans), (Label("a", "linear", ""), Label("b", "add", ""))))


def test_bytes_are_spread_over_their_spans(lanes):
    gb_s = activity(lanes, 4).gb_s
    np.testing.assert_allclose(gb_s[Lane.TILES], [1.5, 0.5, 0, 0], atol=1e-9)
    np.testing.assert_allclose(gb_s[Lane.OPERANDS], [3, 0, 0, 0], atol=1e-9)
    np.testing.assert_allclose(gb_s[Lane.STORE], [0, 0, 0.5, 0], atol=1e-9)


def test_overlapping_loads_keep_one_core_busy(lanes):
    np.testing.assert_allclose(activity(lanes, 4).busy_sms[Lane.TILES], [1, 0.5, 0, 0], atol=1e-9)


def test_an_idle_moment_goes_to_the_operator_that_comes_next(lanes):
    operator, iteration = leading_operators(lanes, 4)
    assert (operator.tolist(), iteration.tolist()) == ([0, 0, 1, 1], [0, 0, 5, 5])


def test_a_shared_wait_counts_once():
    waiting = {"flow": 1, "reached_ns": 0, "first_cause": Cause.SLOT}
    spans = [span(0, Core.LOAD, 0, start, 5000, **waiting) for start in (1000, 3000)]
    lanes = into_lanes(Trace(np.concatenate(spans), (Label("a", "load", "x"),)))
    assert budget(lanes).waiting_us[Lane.OPERANDS, 0, Cause.SLOT] == 3


def test_budget_is_for_the_mean_sm(lanes):
    times = budget(lanes)
    assert times.busy_us[Lane.COMPUTE].tolist() == [0.5, 0.5]
    assert times.waiting_us[Lane.COMPUTE, 1, [Cause.DEPENDENCY, Cause.DATA]].tolist() == [1.0, 0.5]
    assert times.waiting_us.sum() == 1.5
