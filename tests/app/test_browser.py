"""The real page, driven in Chromium."""

import re
from dataclasses import replace

import pytest

pytest.importorskip("playwright")

from playwright.sync_api import expect
from tests.app.browser import CHROMIUM, PATIENCE_MS, chromium, painted_chart, point_at, workbench

from vdcores.analysis.run import Run
from vdcores.formats.load import builtin_names
from vdcores.formats.vdrun import load_run, save_run

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on PATH")

# The share of pixels below the overview that are strongly coloured: spans, not text, rules or background.
COLOURED = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 170, canvas.width, canvas.height - 170);
    let count = 0;
    for (let i = 0; i < data.length; i += 4) {
        const rgb = data.subarray(i, i + 3);
        count += Math.max(...rgb) - Math.min(...rgb) > 60;
    }
    return count / (data.length / 4);
}"""


@pytest.fixture(scope="module")
def served():
    with workbench() as url, chromium() as browser:
        yield url, browser


@pytest.fixture
def page(served):
    """A new tab. It must raise no script error, and ask nothing of any other host."""
    url, browser = served
    page = browser.new_page(viewport={"width": 1440, "height": 1400})
    page.set_default_timeout(PATIENCE_MS)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    painted_chart(page)
    yield page
    page.close()
    assert errors == []
    assert [address for address in requests if not address.startswith((url, "blob:", "data:"))] == []


def upload(page, name, data):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": data})


def run_on_simulator(page):
    page.get_by_test_id("stRadio").get_by_text("sim", exact=True).click()
    page.locator(".st-key-run button").click()


def test_it_opens_with_a_painted_chart(page):
    assert painted_chart(page).evaluate(COLOURED) > 0.05
    expect(page.get_by_test_id("stMetric")).to_have_count(5)
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    expect(page.get_by_text("Deploy")).to_have_count(0)


def test_zoom_pan_and_hover(page):
    chart, status = painted_chart(page), page.locator(".gantt .status")
    whole = status.inner_text()
    point_at(chart, 0.5, 175)
    expect(page.locator(".gantt .tooltip")).to_contain_text("load tiles on SM 0")
    expect(page.locator(".gantt .tooltip")).to_contain_text("waited")

    page.mouse.wheel(0, -600)
    expect(status).not_to_have_text(whole)
    zoomed = status.inner_text()
    page.mouse.down()
    point_at(chart, 0.3, 175)
    page.mouse.up()
    expect(status).not_to_have_text(zoomed)

    page.get_by_role("button", name="Whole run").click()
    expect(status).to_have_text(whole)


def test_all_sms_on_request(page):
    chart = painted_chart(page)
    few = chart.get_attribute("height")
    page.get_by_role("button", name="All SMs").click()
    expect(chart).not_to_have_attribute("height", few)
    assert chart.evaluate(COLOURED) > 0.05


def test_pick_run_and_download(page):
    name = next(name for name in builtin_names() if "matvec" in name)
    page.get_by_role("combobox", name="Scenario").click()
    page.get_by_role("option", name=name, exact=True).click()
    run_on_simulator(page)
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    expect(page.get_by_text("Simulated with")).to_be_visible()

    with page.expect_download() as download:
        page.get_by_role("button", name="Download run").click()
    run = load_run(download.value.path())
    assert run.summary.scenario == name
    expect(page.locator(".gantt .status")).to_contain_text(f"{len(run.trace.spans):,} spans")


def test_upload_a_config_and_see_its_graph(page, config_file):
    upload(page, "config.json", config_file.read_bytes())
    expect(page.get_by_role("combobox", name="Scenario")).to_have_value(re.compile("opened"))
    run_on_simulator(page)
    page.get_by_role("tab", name="Operator graph").click()
    expect(page.get_by_test_id("stGraphVizChart")).to_contain_text("2 times")


def test_a_bad_upload_leaves_the_chart(page):
    before = page.locator(".gantt .status").inner_text()
    upload(page, "broken.yaml", b"name: [")
    expect(page.get_by_test_id("stAlert")).to_contain_text("broken.yaml")
    expect(page.locator(".gantt .status")).to_have_text(before)


def test_names_stay_text(page, tiny_run, tmp_path):
    name = "<i>a</i> **b** [c](d) :red[e] $f$"
    labels = tuple(replace(label, operator=name) for label in tiny_run.trace.labels)
    summary = tiny_run.summary.model_copy(update={"scenario": name, "gpu": name})
    save_run(Run(summary, replace(tiny_run.trace, labels=labels), tiny_run.scenario), tmp_path / "x.vdrun")
    upload(page, "x.vdrun", (tmp_path / "x.vdrun").read_bytes())

    shown = re.compile(re.escape(name).replace(":", ":\u2060?").replace("/", r"\/"))
    expect(page.locator("h1")).to_have_text(shown)
    expect(page.get_by_text("Simulated with")).to_have_text(shown)
    expect(page.locator(".gantt .operators")).to_have_text(name)
    expect(page.locator(".ytick").first).to_have_text(name)
