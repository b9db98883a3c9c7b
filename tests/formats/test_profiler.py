import gzip
from pathlib import Path

import pytest

from vdcores.errors import InputError
from vdcores.formats import profiler
from vdcores.formats.load import parse

TRACE = (Path(__file__).parent / "graphs" / "step.trace.json").read_bytes()


@pytest.mark.parametrize(
    ("name", "content"), [("a.json", TRACE), ("a.JSON.GZ", gzip.compress(TRACE))], ids=["plain", "packed"]
)
def test_a_trace_becomes_lanes_of_events(name, content):
    timeline = profiler.read_trace(content, name)
    assert timeline.gpu == "Test GPU"
    assert timeline.lanes == ("host thread 9", "GPU 0, stream 7", "GPU 0, stream 8")
    assert timeline.events["start_us"].tolist() == [-10, 0, 5, 20]
    assert (timeline.gpu_span_us, timeline.gpu_busy_us) == (24, 16.5)
    with pytest.raises(InputError, match="cannot be run"):
        parse(content, name)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json.gz", gzip.compress(TRACE)[:-30], "cannot be unpacked"),
        ("a.json.gz", gzip.compress(b"[]"), "no list of traceEvents"),
        ("a.json.gz", gzip.compress(b" " * (2 << 20)), "larger than the limit of 1 MB"),
        ("a.json", b'{"traceEvents": [1]}', "holds no kernel"),
        ("a.json", TRACE.replace(b'"dur": 10', b'"dur": -1'), r"traceEvents\[3\]"),
        ("a.json", TRACE[:-20], "line 9: not valid JSON"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_bad_trace_is_refused_with_the_cause(name, content, message, monkeypatch):
    monkeypatch.setattr(profiler, "MAX_TRACE_BYTES", 1 << 20)
    with pytest.raises(InputError, match=f"^{name}.*{message}"):
        profiler.read_trace(content, name)
