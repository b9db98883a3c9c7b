"""Traces, tables and figures, read back as their users' tools would."""

import csv
import gzip
import io
import json
import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from tests.analysis.traces import compute, trace_of
from tests.app.report.conftest import AWKWARD
from tests.app.report.exports import of_comparison, of_run, of_sweep

from vdcores.analysis.profile import Lane
from vdcores_app.report.selection import ALL_SMS


def events(run, **selection):
    return json.loads(of_run(run, ".trace.json", **selection))["traceEvents"]


def nanoseconds(event):
    return round(1e3 * event["ts"]), round(1e3 * (event["ts"] + event["dur"]))


def rows(content):
    return list(csv.DictReader(io.StringIO(content.decode())))


def words(svg):
    """Matplotlib draws glyphs, and keeps each text in a comment."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    comments = ElementTree.fromstring(svg, parser).iter(ElementTree.Comment)
    return " ".join(comment.text.strip() for comment in comments)


def test_chrome_trace_holds_every_span_to_the_nanosecond(tiny_run):
    work = [event for event in events(tiny_run) if event["ph"] == "X" and event["cat"] != "wait"]
    assert sorted(map(nanoseconds, work)) == sorted(tiny_run.trace.spans[["start_ns", "end_ns"]].tolist())


def test_chrome_trace_names_its_tracks_and_none_has_overlapping_slices(tiny_run):
    found, tracks = events(tiny_run), defaultdict(list)
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in found if e["name"] == "thread_name"}
    for event in found:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append(nanoseconds(event))
    assert tracks.keys() == names.keys()
    assert {"load tiles", "load tiles #2", "compute", "compute waits", "store"} <= set(names.values())
    assert all(a[1] <= b[0] for slices in tracks.values() for a, b in pairwise(sorted(slices)))
    assert "SM 5 (simulated)" in {event["args"].get("name") for event in found}


def test_chrome_trace_keeps_names_and_can_be_packed_or_empty(awkward_run):
    assert AWKWARD in {event["name"] for event in events(awkward_run)}
    assert gzip.decompress(of_run(awkward_run, ".trace.json.gz")) == of_run(awkward_run, ".trace.json")
    assert {event["ph"] for event in events(awkward_run, window=(4600, 4900))} == {"M"}


def test_csv_gives_times_and_waits(by_hand):
    (row,) = rows(of_run(by_hand, ".csv", sms=[0], lanes=[Lane.TILES], window=(2000, 9000)))
    expected = {"start_ns": "2100", "end_ns": "3000", "operator": "a", "timing": "measured"}
    expected |= {"first_wait_ns": "800", "first_cause": "in_flight", "second_wait_ns": "1100"}
    assert row.items() >= expected.items()


def test_names_stay_text_in_a_spreadsheet_and_unchanged_in_parquet(awkward_run):
    table = rows(of_run(awkward_run, ".csv"))
    assert {row["operator"] for row in table} == {"'" + AWKWARD, "'-b"}
    assert {row["tensor"] for row in table} == {"'@w", "'+x"}
    stored = pq.read_table(io.BytesIO(of_run(awkward_run, ".parquet")))
    assert set(stored["operator"].to_pylist()) == {AWKWARD, "-b"}
    assert set(stored["timing"].to_pylist()) == {"measured, 3 of 7 costs assumed"}
    assert len(stored) == len(table) == len(awkward_run.trace.spans)


def test_sweep_table_has_every_point(small_sweep):
    table = rows(of_sweep(small_sweep, ".csv"))
    assert [row["set.granularity"] for row in table] == ["2KB", "2KB", "16KB", "16KB", "'-3", "'-3"]
    assert [bool(row["error"]) for row in table] == [False] * 4 + [True] * 2
    (best,) = (row for row in table if row["best"] == "true")
    assert (float(best["latency_us"]), best["timing"]) == (small_sweep.best.summary.latency_us, "simulated")


def test_figure_is_vector_at_column_width_and_keeps_names_as_text(awkward_run):
    svg = of_run(awkward_run, ".svg")
    assert float(ElementTree.fromstring(svg).get("width").removesuffix("pt")) == pytest.approx(3.33 * 72)
    assert b"<image" not in svg
    assert "Measured on a GPU, 3 of 7 costs assumed" in words(svg)
    assert "$\\frac{a$" in words(svg)


def test_figure_of_two_runs_says_how_they_differ(tiny_run, coupled_run):
    text = words(of_comparison(tiny_run, coupled_run, ".svg", sms=[3], lanes=[Lane.COMPUTE]))
    assert re.search("A. .*mode=decoupled.*Simulated.*SM 3.*B. .*mode=coupled.*Simulated", text)
    assert "store" not in text


def test_pdf_has_no_type_3_font_and_png_takes_a_width(by_hand):
    pdf = of_run(by_hand, ".pdf", window=(4600, 4900))
    assert b"/CIDFontType2" in pdf
    assert b"/Type3" not in pdf
    assert Image.open(io.BytesIO(of_run(by_hand, ".png", width_inches=2))).width == 1200


@pytest.mark.parametrize(("sms", "spans"), [(None, "20,000"), (ALL_SMS, "200,000")])
def test_figure_of_many_spans_is_small_and_says_that_it_bins(by_hand, sms, spans):
    many = np.repeat(compute(0, 0, 0, 0, 0, 0), 200_000)
    many["sm"], turn = np.divmod(np.arange(len(many)), 10_000)
    for name in ("reached_ns", "turn_ns", "start_ns"):
        many[name] = 100 * turn
    many["end_ns"] = 100 * turn + np.random.default_rng(0).integers(100, size=len(many))
    svg = of_run(replace(by_hand, trace=trace_of(many, sms=20)), ".svg", sms=sms)
    assert len(svg) < 200_000
    assert f"{spans} spans in bins" in words(svg)
