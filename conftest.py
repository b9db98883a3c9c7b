"""With CI=true a skipped test fails the session, unless all that it lacks is a GPU."""

import os

import pytest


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
