"""The micro-op count and program size that settings would give, worked out while the user tunes."""

import json
from concurrent.futures import Future
from dataclasses import replace

from vdcores.formats.scenario import Scenario
from vdcores_app import jobs
from vdcores_app.background import COMPILES
from vdcores_app.jobs import Sizes

_REMEMBERED = 32


class Sizing:
    def __init__(self) -> None:
        self._asked: dict[str, Future[Sizes]] = {}

    def of(self, *scenarios: Scenario) -> list[Future[Sizes]]:
        """Anything else that is still queued is no longer wanted."""
        wanted = {json.dumps(scenario.document(), sort_keys=True): scenario for scenario in scenarios}
        others = [
            (key, future) for key, future in self._asked.items() if key not in wanted and not future.cancel()
        ]
        current = {key: self._asked.get(key) or _ask(scenario) for key, scenario in wanted.items()}
        self._asked = dict(others[-_REMEMBERED:]) | current
        return list(current.values())


def _ask(scenario: Scenario) -> Future[Sizes]:
    return COMPILES.thread.submit(COMPILES.worker.call, jobs.sizes, replace(scenario))
