"""A run made ready for showing. The work on its spans is done once, not on each click."""

import uuid
from dataclasses import dataclass, field
from enum import Enum

from vdcores.analysis.profile import Activity, Budget, activity, budget, into_lanes
from vdcores.analysis.run import Run
from vdcores.formats.scenario import Scenario
from vdcores.settings import Settings
from vdcores_app.charts.legend import operator_colours
from vdcores_app.components.gantt import payload

_CURVE_POINTS = 400


class Origin(Enum):
    FRESH = "Just run"
    RECORDED = "Recorded"
    FILE = "Opened from a file"


@dataclass(frozen=True)
class RunView:
    run: Run
    origin: Origin
    colours: dict[str, str]  # by operator, in the order of the budget's operators
    activity: Activity
    budget: Budget
    gantt: bytes
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def unusual_settings(self) -> dict[str, object]:
        """Those that are not at their defaults."""
        used, usual = self.run.scenario.get("settings"), Settings().model_dump(mode="json")
        if not isinstance(used, dict):
            return {}
        return {name: value for name, value in used.items() if value != usual.get(name)}

    def scenario(self) -> Scenario:
        return Scenario.from_document(self.run.scenario)


def view_of(run: Run, origin: Origin) -> RunView:
    lanes = into_lanes(run.trace)
    colours = operator_colours(lanes)
    gantt = payload.encode(lanes, run.trace.labels, colours)
    return RunView(run, origin, colours, activity(lanes, _CURVE_POINTS), budget(lanes), gantt)
