"""A run for each combination of settings."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vdcores import runner
from vdcores.analysis.compare import difference
from vdcores.analysis.run import Backend, Run, Summary
from vdcores.backends import choose_backend, open_machine
from vdcores.backends.machine import Machine
from vdcores.errors import InputError, RunError
from vdcores.formats.scenario import Scenario
from vdcores.sweep.index import Index, IndexedPoint, read_index
from vdcores.sweep.store import Store, default_folder

MAX_POINTS = 4096

Grid = Mapping[str, Sequence[object]]  # values by key, both as `--set` takes them


@dataclass(frozen=True)
class Point:
    settings: dict[str, object]  # those swept
    summary: Summary | None = None
    error: InputError | RunError | None = None  # why it has no summary
    resumed: bool = False  # read from the folder, and not run again
    trace: Path | None = None  # its .vdrun, if traces were asked for


@dataclass(frozen=True)
class Sweep:
    points: tuple[Point, ...]  # the last key changes fastest
    best: Point  # with the least latency
    folder: Path
    scenario: dict[str, Any] = field(default_factory=dict)  # its document, before any setting is swept

    def ties(self, point: Point) -> bool:
        """Whether it is within noise, or the simulator's error, of the best."""
        best, other = self.best.summary, point.summary
        return bool(
            best and other and difference(best, other, best.latency_us, other.latency_us).verdict == "tie"
        )


def sweep(
    scenario: Scenario,
    over: Grid,
    backend: str = "auto",
    device: int = 0,
    *,
    folder: Path | None = None,
    traces: bool = False,
    fresh: bool = False,
    on_point: Callable[[Point, int, int], None] | None = None,
) -> Sweep:
    """Each result is put in `folder` as it comes, and unless `fresh`, one that is there is not run again.

    `on_point` gets each point, how many are done, and how many there are. Raises if no point can run.
    """
    grid, chosen = combinations(over), choose_backend(backend, device)
    _check_keys(scenario, over, chosen)
    store, points = Store(folder or default_folder(scenario, list(over)), chosen, device, traces), []
    with closing(_Bench(chosen, device)) as bench:
        for settings in grid:
            points.append(_point(scenario, settings, bench, store, fresh))
            if on_point:
                on_point(points[-1], len(points), len(grid))
    result = Sweep(tuple(points), _best(points), store.folder, scenario.document())
    indexed = [IndexedPoint(settings=p.settings, summary=p.summary, error=str(p.error or "")) for p in points]
    Index(scenario=result.scenario, points=indexed).write(store.folder)
    return result


def load_sweep(folder: Path) -> Sweep:
    """The last sweep that finished in `folder`, without its traces."""
    index = read_index(folder)
    points = [
        Point(point.settings, point.summary, None if point.summary else RunError(point.error), resumed=True)
        for point in index.points
    ]
    return Sweep(tuple(points), _best(points), folder, index.scenario)


def combinations(over: Grid) -> list[dict[str, object]]:
    count = math.prod(map(len, over.values()))
    if not over or not count:
        raise InputError("a sweep needs at least one key, and a value for each: granularity=4KB,16KB")
    if count > MAX_POINTS:
        raise InputError(
            f"the sweep has {count:,} points, and the limit is {MAX_POINTS:,}; give fewer values"
        )
    return [dict(zip(over, values, strict=True)) for values in itertools.product(*over.values())]


class _Bench:
    """Keeps the last machine open, so that the next can take over its weights."""

    def __init__(self, backend: Backend, device: int) -> None:
        self.backend, self.device = backend, device
        self.machine: Machine | None = None

    def run(self, scenario: Scenario) -> Run:
        workload = scenario.graph(), scenario.weights(), scenario.settings
        self.machine = open_machine(
            *workload, self.backend, self.device, reuse=self.machine, timing_only=True
        )
        return runner.run_on(self.machine, scenario, self.backend, False, self.device)

    def close(self) -> None:
        if self.machine:
            self.machine.close()


def _point(base: Scenario, settings: dict[str, object], bench: _Bench, store: Store, fresh: bool) -> Point:
    """A failure is never kept, as its cause may be gone by the next time."""
    try:
        scenario = base.with_settings(settings)
        entry = store.entry(scenario)
        if not fresh and (summary := entry.read()):
            return Point(settings, summary, resumed=True, trace=entry.trace)
        run = bench.run(scenario)
    except (InputError, RunError) as error:
        return Point(settings, error=type(error)(*error.args))  # a copy, whose traceback holds no memory
    except MemoryError:
        return Point(settings, error=RunError("out of memory"))
    entry.write(run, settings)
    return Point(settings, run.summary, trace=entry.trace)


def _check_keys(scenario: Scenario, over: Grid, backend: Backend) -> None:
    """A key for which no value will do is a mistake, and not a row of infeasible points."""
    if backend == "cuda" and "gpu" in over:
        raise InputError(
            "gpu names the simulator's profile, and cannot be swept on cuda; use the sim back end"
        )
    for key, values in over.items():
        if not any(_accepts(scenario, key, value) for value in values):
            scenario.with_settings({key: values[0]})


def _accepts(scenario: Scenario, key: str, value: object) -> bool:
    with suppress(InputError):
        return bool(scenario.with_settings({key: value}))
    return False


def _best(points: list[Point]) -> Point:
    if latencies := {at: point.summary.latency_us for at, point in enumerate(points) if point.summary}:
        return points[min(latencies, key=latencies.__getitem__)]
    failed = any(isinstance(point.error, RunError) for point in points)
    raise (RunError if failed else InputError)(
        f"no point of the sweep could run; the first: {points[0].error}"
    )
