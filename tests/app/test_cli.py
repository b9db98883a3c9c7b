"""The `vdcores` command."""

import json
import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from vdcores import generation, runner
from vdcores.backends import choose_backend
from vdcores.errors import RunError
from vdcores.formats.vdrun import load_run
from vdcores_app import server
from vdcores_app.cli import app
from vdcores_app.launch import Launch


def vdcores(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def json_of(*arguments):
    result = vdcores(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "vdcores_app", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pydantic", "streamlit", "numba", "cupy"}


def test_check_gives_sizes_that_follow_the_settings(config_file):
    coarse, fine = (
        json_of("check", config_file, "--set", "sms=2", "--set", f"granularity={size}")
        for size in ("16KB", "2KB")
    )
    assert fine["micro_ops"] > coarse["micro_ops"] > 0
    assert min(fine["dependencies"], fine["program_bytes"]) > 0


def test_check_disassembles_all_sms_or_one(config_file):
    whole = json_of("check", config_file, "--set", "sms=4", "--disassemble")["disassembly"]
    one = json_of("check", config_file, "--set", "sms=4", "--sm", "1")["disassembly"]
    assert len(whole) > len(one) > 0
    assert one in vdcores("check", config_file, "--set", "sms=4", "--sm", "1").stdout


def test_run_prints_and_saves_the_same_figures(config_file, tmp_path):
    result = json_of("run", config_file, "--backend", "sim", "--check", "--out", tmp_path / "x.vdrun")
    assert (result["backend"], result["timing"]) == ("sim", "simulated")
    assert 0 < result["floor_us"] <= result["latency_us"]
    assert result["max_error"] is not None
    assert load_run(tmp_path / "x.vdrun").summary.model_dump() == result


def test_every_simulated_time_says_so(config_file):
    lines = vdcores("run", config_file, "--backend", "sim").stdout.splitlines()
    timed = [line for line in lines if "µs" in line or "GB/s" in line]
    assert len(timed) == 5
    assert all("simulated" in line for line in timed)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "no-such-file.yaml"], "no-such-file.yaml"),
        (["check", "decoder-layers", "--set", "granularity"], "KEY=VALUE"),
        (["check", "decoder-layers", "--set", "granularty=4KB"], "granularity"),
        (["check", "decoder-layers", "--sm", "9999"], "9999"),
        (["run", "decoder-layers", "--backend", "tpu"], "tpu"),
        (["ui", "no-such-run.vdrun"], "no-such-run.vdrun"),
        (["ui", "--set", "sms=4"], "FILE"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(arguments, named):
    result = vdcores(*arguments, "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert named in result.stderr


def test_cuda_is_never_a_quiet_simulation(config_file):
    result = vdcores("run", config_file, "--backend", "cuda", "--json")
    if choose_backend("auto", 0) == "cuda":
        assert json.loads(result.stdout)["timing"] == "measured"
    else:
        assert (result.exit_code, result.stdout) == (2, "")


@pytest.mark.parametrize("out", ["missing/x.vdrun", "folder.vdrun", "x.yaml"])
def test_a_bad_out_is_refused_before_the_run(config_file, tmp_path, monkeypatch, out):
    (tmp_path / "folder.vdrun").mkdir()
    monkeypatch.setattr(runner, "run", lambda *_, **__: pytest.fail("it ran"))
    result = vdcores("run", config_file, "--out", tmp_path / out)
    assert result.exit_code == 2
    assert "--out" in result.stderr


def test_a_failed_run_exits_with_1(config_file, monkeypatch):
    def stuck(*_, **__):
        raise RunError("SM 3 is stuck")

    monkeypatch.setattr(runner, "run", stuck)
    result = vdcores("run", config_file)
    assert (result.exit_code, result.stderr) == (1, "error: SM 3 is stuck\n")


def test_generate_streams_text_or_prints_json(monkeypatch):
    def generate(model, prompt, *, on_text, **options):
        assert (model, prompt) == ("folder", "Hi")
        assert (options["max_new_tokens"], options["chat"], options["overrides"]) == (2, True, {"sms": "4"})
        if on_text:
            on_text(" there")
            on_text("!")
        return generation.Generation(" there!", [5, 6], "sim")

    monkeypatch.setattr(generation, "generate", generate)
    arguments = ["generate", "folder", "--prompt", "Hi", "--max-new-tokens", 2, "--chat", "--set", "sms=4"]
    assert vdcores(*arguments).stdout == " there!\n"
    assert json_of(*arguments) == {"text": " there!", "token_ids": [5, 6], "backend": "sim"}


def test_ui_prints_the_tunnel_under_ssh(monkeypatch):
    served = []
    monkeypatch.setattr(server, "serve", lambda *arguments: served.append(arguments))
    monkeypatch.setattr(server.getpass, "getuser", lambda: "ada")
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.7 2222")
    result = vdcores("ui", "decoder-layers", "--set", "sms=4")
    ((launch, port, _),) = served
    assert launch == Launch("decoder-layers", {"sms": "4"})
    assert f"ssh -N -L {port}:127.0.0.1:{port} -p 2222 ada@192.0.2.7" in result.stdout


def test_ui_refuses_a_port_in_use():
    with socket.create_server((server.HOST, 0)) as taken:
        result = vdcores("ui", "--port", taken.getsockname()[1])
    assert result.exit_code == 2
    assert "--port" in result.stderr
