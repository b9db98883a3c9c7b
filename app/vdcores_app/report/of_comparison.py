"""The report of two runs compared."""

from collections.abc import Mapping

from vdcores.analysis.breakdown import Breakdown
from vdcores.analysis.compare import Comparison, Difference, compare
from vdcores.analysis.findings import findings
from vdcores_app import figures
from vdcores_app.charts import profile
from vdcores_app.report import captions
from vdcores_app.report.page import Block, Chart, Report, Sections, Table, badges, first_rows
from vdcores_app.report.repeat import repeat_comparison
from vdcores_app.report.selection import Selection
from vdcores_app.report.timeline import timeline


def comparison_report(a: Breakdown, b: Breakdown, selection: Selection) -> str:
    comparison, runs = compare(a.run, b.run), {"A. ": a, "B. ": b}
    sections: Sections = {
        "Figures": [_figures(comparison), _settings(comparison)],
        "Timeline": timeline(runs, selection),
        "What changed": _changes(comparison, runs),
        "Commands": [repeat_comparison(a.run, b.run)],
    }
    bounds = [prefix + findings(run)[0].text for prefix, run in runs.items()]
    return Report(
        " against ".join(dict.fromkeys([comparison.a.scenario, comparison.b.scenario])) + ", a comparison",
        "; ".join(captions.titles([a.run, b.run])),
        badges(comparison.a, comparison.b),
        sections,
        findings=[figures.verdict(comparison), *bounds],
        warnings=comparison.warnings,
    ).html()


def _source(comparison: Comparison) -> str:
    a, b = figures.source(comparison.a), figures.source(comparison.b)
    return a if a == b else f"A: {a}. B: {b}"


def _figures(comparison: Comparison) -> Table:
    pairs = zip(figures.headline(comparison.a), figures.headline(comparison.b), strict=True)
    rows = [(a.name, a.value, b.value) for a, b in pairs]
    rows.append(
        ("Program", figures.size(comparison.a.program_bytes), figures.size(comparison.b.program_bytes))
    )
    return Table("Side by side", _source(comparison), half=True, header=("", "A", "B"), rows=rows)


def _settings(comparison: Comparison) -> Block:
    if rows := figures.changed_settings(comparison):
        return Table(
            "Settings that differ", half=True, header=("setting", "A", "B", ""), rows=first_rows(rows)
        )
    return Block("Settings that differ", note="The settings are the same.", half=True)


def _changes(comparison: Comparison, runs: Mapping[str, Breakdown]) -> list[Block]:
    def table(title: str, times: Mapping[str, Difference], half: bool) -> Table:
        rows, header = first_rows(figures.differences(times)), ("", "A", "B", "change", "")
        return Table(f"{title}, in µs", _source(comparison), half=half, header=header, rows=rows)

    longest_us = max(run.lanes.duration_ns for run in runs.values()) / 1e3
    charts = [
        Chart(
            f"{prefix}Each virtual core's time, by cause",
            figures.source(run.run.summary),
            half=True,
            figure=profile.time_by_lane(run.budget).update_xaxes(range=[0, longest_us]),
        )
        for prefix, run in runs.items()
    ]
    return [
        *charts,
        table("The mean compute core by cause", figures.in_words(comparison.causes), True),
        table("The critical path", figures.in_words(comparison.path), True),
        table("The mean compute core by operator", comparison.operators, False),
    ]
