"""The wheel, built and installed with no network, and what the requirements must cover."""

import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PLACES = {"engine": ".", "app": ".", "cuda": "vdcores/data/cuda", "scenarios": "vdcores/data/scenarios"}
BROUGHT_ALONG = {"cloudpickle", "distributed", "protobuf", "pydantic-core", "triton"}  # by declared ones


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that holds the installed wheel. The requirements are those of this environment."""
    pytest.importorskip("hatch_requirements_txt")
    folder = tmp_path_factory.mktemp("installed")
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-index", "--no-deps"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "-w", folder, ROOT], check=True)
    [wheel] = folder.glob("*.whl")
    subprocess.run(
        [*pip, "install", *offline, "--no-compile", "--target", folder / "site", wheel], check=True
    )
    return folder / "site"


def outside(site):
    return {"cwd": site.parent, "env": os.environ | {"PYTHONPATH": str(site)}, "stdout": subprocess.PIPE}


def test_the_wheel_holds_every_file_and_is_what_gets_imported(site):
    for folder, place in PLACES.items():
        files = [path for path in (ROOT / folder).rglob("*") if "__pycache__" not in path.parts]
        assert not [path for path in files if not (site / place / path.relative_to(ROOT / folder)).exists()]
    where = (
        "import vdcores_app, vdcores.paths as p; print(vdcores_app.__file__, p.data_folder('cuda'), sep=';')"
    )
    found = subprocess.run([sys.executable, "-c", where], text=True, check=True, **outside(site)).stdout
    assert all(Path(path).is_relative_to(site) for path in found.split(";"))
    [installed] = metadata.distributions(path=[str(site)])
    assert installed.entry_points.select(group="torch_dynamo_backends").names == {"vdcores"}


def test_run_works_outside_the_checkout(site):
    command = [site / "bin/vdcores", "run", "hand-written", "--backend", "sim", "--check", "--json"]
    assert json.loads(subprocess.run(command, check=True, **outside(site)).stdout)["max_error"] < 2**-7


def test_ui_works_outside_the_checkout(site, tmp_path, monkeypatch):
    pytest.importorskip("playwright")
    from tests.app import browser

    if browser.CHROMIUM is None:
        pytest.skip("no Chromium on PATH")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with browser.workbench() as link, browser.chromium() as chromium:
        page = browser.admitted_tab(chromium, link)
        page.goto("/")
        assert browser.painted_chart(page).is_visible()


def name_of(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_packages():
    for path in (path for folder in ("engine", "app") for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_import_is_a_requirement_or_an_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    required = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if line[:1].isalpha()]
    optional = [line for extra, lines in extras.items() if extra != "dev" for line in lines]
    declared = {"vdcores", *BROUGHT_ALONG, *map(name_of, required + optional)}
    givers = metadata.packages_distributions()
    undeclared = {
        package
        for package in set(imported_packages()) & givers.keys()
        if not declared & set(map(name_of, givers[package]))
    }
    assert not undeclared - sys.stdlib_module_names


def test_the_app_needs_no_extra():
    script = """
import sys
sys.modules.update(dict.fromkeys(["cupy", "cupy_backends", "pynvml", "torch", "onnx", "dask", "distributed"]))
import vdcores_app.components.controls, vdcores_app.pages.assemble, vdcores_app.pages.imports
from vdcores_app.cli import app
app(["run", "hand-written", "--check", "--json"])
"""
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("engine", "app"))
    answer = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": paths})
    assert json.loads(answer)["backend"] == "sim"
