"""How fast the workbench answers, in headless Chromium: `python -m benchmarks.page [X.vdrun]`.

Without a file it simulates Llama-3.1-8B for the large trace. Each figure is the median of three servers.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import Browser, Page
from tests.app.browser import PATIENCE_MS, chromium, workbench

from benchmarks.common import print_table
from vdcores import runner
from vdcores.formats.load import load
from vdcores.formats.vdrun import load_run
from vdcores.history import FOLDER_VARIABLE, History

SERVERS = 3

# Times are taken in the page, as asking it from outside would add to them.
_UNTIL = """async ([action, condition]) => {
    const hosts = () => [...document.querySelectorAll("[data-testid=stBidiComponentIsolated]")];
    const chart = () => hosts().map((host) => host.shadowRoot?.querySelector(".gantt")).find(Boolean);
    const text = (selector) => chart()?.querySelector(selector)?.textContent ?? "";
    const frame = () => new Promise(requestAnimationFrame);
    const began = performance.now();
    eval(action);
    while (!eval(condition)) await frame();
    await frame();
    return performance.now() - began;
}"""
_PAINTED = "text('.status').includes('spans')"
_ZOOM = """async (canvas) => {
    const { left, top, width } = canvas.getBoundingClientRect();
    const [frames, began] = [120, performance.now()];
    for (let frame = 0; frame < frames; frame++) {
        const deltaY = frame < frames / 2 ? -30 : 30;
        const at = { clientX: left + width / 2, clientY: top + 200 };
        canvas.dispatchEvent(new WheelEvent("wheel", { deltaY, ...at }));
        await new Promise(requestAnimationFrame);
    }
    return (1000 * frames) / (performance.now() - began);
}"""

Figures = dict[str, float]


def until_ms(page: Page, action: str, condition: str) -> float:
    return float(page.evaluate(_UNTIL, [action, condition]))


def settle(page: Page) -> None:
    page.get_by_test_id("stSidebar").get_by_text(" program").wait_for()
    page.wait_for_timeout(1500)


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def open_chart(page: Page, url: str) -> None:
    page.goto(url, wait_until="commit")
    until_ms(page, "", _PAINTED)


@contextmanager
def new_tab(browser: Browser) -> Iterator[Page]:
    with browser.new_page(viewport={"width": 1440, "height": 1000}) as page:
        page.set_default_timeout(PATIENCE_MS)
        yield page


def clicks_ms(page: Page) -> Figures:
    """Each goes to the server and back, but the last."""
    tab = "[...document.querySelectorAll('[role=tab]')].find((tab) => tab.textContent === '{}').click()"
    says = "document.querySelector('[data-testid=stMain]').textContent.includes('{}')"
    plotted = "document.querySelector('[class*=st-key-The-critical-path] .bars')"
    pick = """const search = chart().querySelector("[type=search]");
        search.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }))"""
    clicks = {
        "click a tab of two charts, ms": (tab.format("Operators"), plotted),
        "click a tab of text, ms": (tab.format("Details"), says.format("Traced launch")),
        "pick a micro-op, ms": (pick, "text('.needs')"),
        "click Overlap, ms": ("chart().querySelector('[data-switch]').click()", "true"),
    }
    times = {}
    for name, click in clicks.items():
        times[name] = until_ms(page, *click)
        settle(page)
    return times


def zooming(page: Page) -> Figures:
    rates = {}
    for sms in "3", "all":
        page.get_by_label("SMs shown").select_option(sms)
        settle(page)
        rates[f"zoom with {sms} SMs, frames a second"] = page.locator(".gantt canvas").evaluate(_ZOOM)
    return rates


def one_server(browser: Browser, key: str) -> Figures:
    with new_tab(browser) as page:
        began = time.perf_counter()
        with workbench() as url:
            open_chart(page, url)
            figures = {"first chart after `vdcores ui`, s": time.perf_counter() - began}
            settle(page)
            figures["large trace from its link, s"] = seconds(
                lambda: open_chart(page, urljoin(url, f"/run?run={key}"))
            )
            settle(page)
            return figures | clicks_ms(page) | zooming(page)


def main() -> None:
    run = load_run(Path(sys.argv[1])) if sys.argv[1:] else runner.run(load("llama-3.1-8b"), backend="sim")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        os.environ[FOLDER_VARIABLE] = folder
        key, load_before = History.of_user().keep(run), os.getloadavg()[0]
        rounds = [one_server(browser, key) for _ in range(SERVERS)]
    print(f"{len(run.trace.spans):,} spans; {os.cpu_count()} cores, with a load of {load_before:.1f} before")
    columns = {name: sorted(figures[name] for figures in rounds) for name in rounds[0]}
    rows = [
        (name, f"{statistics.median(values):.1f}", f"{values[0]:.1f} to {values[-1]:.1f}")
        for name, values in columns.items()
    ]
    print_table(("", "median", "range"), rows)


if __name__ == "__main__":
    main()
