from itertools import islice

import pytest

from vdcores import calibration, gpus
from vdcores.backends.sim.timing import predict
from vdcores.compiler.decode import decode
from vdcores.compiler.pipeline import compile_graph
from vdcores.errors import InputError
from vdcores.formats.load import parse


def test_a_fit_predicts_a_gpu_that_is_slower_than_the_defaults(monkeypatch):
    probes = list(islice(calibration.probes(), 5))
    monkeypatch.setattr(calibration, "probes", lambda: probes)

    def latencies_us(gpu):
        programs = [(compile_graph(p.graph, p.settings, gpus.H100), p.settings.l2 == "cold") for p in probes]
        return [predict(decode(program), gpu, cold).latency_us for program, cold in programs]

    slow = gpus.H100.model_copy(
        update={"rates": gpus.Rates(launch_ns=12_000, relaunch_ns=5000, store_ns=1200)}
    )
    fitted = calibration.fit(gpus.H100, latencies_us(slow))
    assert latencies_us(gpus.H100) != pytest.approx(latencies_us(slow), rel=0.3)
    assert latencies_us(fitted) == pytest.approx(latencies_us(slow), rel=0.03)


def test_the_shipped_profiles_were_measured():
    assert sorted(gpus.PROFILES) == ["h100", "h200"]
    assert all(gpu.source.startswith("measured") for gpu in gpus.PROFILES.values())


def test_a_profile_file_is_read_back_and_anything_else_is_named(tmp_path):
    path = tmp_path / "mine.json"
    gpus.save_profile(gpus.PROFILES["h200"], path)
    assert gpus.profile(str(path)) == gpus.profile("h200")
    path.write_text("{}")
    for name, message in (str(path), "is not a profile"), ("gone.json", "cannot be read"), ("h10", "'h100'"):
        with pytest.raises(InputError, match=message):
            gpus.profile(name)


def test_an_upload_cannot_name_a_profile_file():
    with pytest.raises(InputError, match="opens no file"):
        parse(b"version: 1\nsettings: {gpu: mine.json}\nmicro_ops: {nodes: [{id: a}]}", "upload.yaml")
