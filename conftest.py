"""Options of the whole session. With CI=true a skipped test fails it, unless all that it lacks is a GPU."""

import os

import pytest

from vdcores.settings import Settings


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--copies", choices=["cp.async"], help="make the older GPUs' load core the default")


def pytest_configure(config: pytest.Config) -> None:
    if copies := config.getoption("copies"):
        Settings.model_fields["copies"].default = copies
        Settings.model_rebuild(force=True)


def _forbidden_skips(config: pytest.Config) -> list[str]:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") != "true" or reporter is None:
        return []
    return [report.nodeid for report in reporter.stats.get("skipped", []) if not _needs_gpu(report)]


def _needs_gpu(report: pytest.TestReport | pytest.CollectReport) -> bool:
    return "gpu" in getattr(report, "keywords", ())


def pytest_sessionfinish(session: pytest.Session) -> None:
    if _forbidden_skips(session.config):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config: pytest.Config) -> None:
    for name in _forbidden_skips(config):
        terminalreporter.line(f"CI must not skip {name}", red=True)
