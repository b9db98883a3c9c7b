"""`vdcores doctor`, with made-up drivers and installations."""

import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from tests.app.test_cli import json_of, vdcores

from vdcores.backends import choose_backend
from vdcores_app.cli import doctor


@pytest.fixture
def examine(tmp_path, monkeypatch):
    """The checks by name, where nvidia-smi is this shell script and these packages are installed."""

    def checks(script, *packages):
        if script:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(doctor, "_installed", dict.fromkeys(packages, "14.0").get)
        result = json_of("doctor")
        assert not result["cuda_ready"]
        return {check["name"]: check for check in result["checks"]}

    return checks


def test_it_agrees_with_the_back_end_that_auto_takes():
    result, text = json_of("doctor"), vdcores("doctor").stdout
    assert result["cuda_ready"] == (choose_backend("auto") == "cuda")
    assert all(
        check["found"] in text and (check["ok"] or check["mend"] in text) for check in result["checks"]
    )
    assert (result["checks"][-1]["name"], result["checks"][-1]["ok"]) == ("Graphviz", True)


@pytest.mark.parametrize(("driver", "extra"), [("580.65.06", "cuda13"), ("535.104.05", "cuda12")])
def test_the_extra_to_install_fits_the_driver(examine, driver, extra):
    checks = examine(f"echo {driver}; echo {driver}")
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    packages = [line.partition(";")[0] for line in project["optional-dependencies"][extra]]
    assert checks["driver"]["ok"] and shlex.split(checks["CuPy"]["mend"]) == ["pip", "install", *packages]


@pytest.mark.parametrize(
    ("script", "found"),
    [(None, "not on PATH"), ("echo 470.82", "too old"), ("echo version mismatch; exit 18", "mismatch")],
)
def test_a_driver_that_will_not_do(examine, script, found):
    driver = examine(script)["driver"]
    assert found in driver["found"] and "525 or newer" in driver["mend"]


@pytest.mark.parametrize(
    ("packages", "found"),
    [
        (["cupy-cuda13x"], "needs a newer driver"),
        (["cupy-cuda13x", "cupy-cuda12x"], "overwrite each other"),
        (["cupy-cuda12x"], "does not import"),
    ],
)
def test_a_cupy_that_will_not_do(examine, monkeypatch, packages, found):
    monkeypatch.setitem(sys.modules, "cupy", None)
    cupy = examine("echo 550.54", *packages)["CuPy"]
    assert found in cupy["found"]
    assert f'uninstall {" ".join(packages)}, then pip install "cupy-cuda12x' in cupy["mend"]


def test_a_cupy_from_elsewhere_lacks_nvml_and_optional_packages_are_listed(examine):
    pytest.importorskip("cupy")
    assert "nvidia-ml-py" in examine("echo 580.65", "cupy", "onnx")["NVML"]["mend"]
    assert json_of("doctor")["optional"] == {"torch": None, "onnx": "14.0", "distributed": None}


def test_a_missing_graphviz(examine, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert "pip install --force-reinstall pygraphviz" in examine(None)["Graphviz"]["mend"]
