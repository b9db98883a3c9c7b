"""What one browser tab is working on. Nothing here imports Streamlit."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from vdcores.analysis.run import Run
from vdcores.errors import InputError, RunError
from vdcores.formats.load import builtin_names, load, parse
from vdcores.formats.scenario import Scenario
from vdcores.formats.vdrun import load_run
from vdcores.gpus import PROFILES
from vdcores.paths import data_folder
from vdcores.policy import from_command_line
from vdcores_app import jobs
from vdcores_app.launch import RUN_SUFFIX, Launch, is_saved_run
from vdcores_app.view import Origin, RunView, view_of
from vdcores_app.worker import Worker

FIRST_SCENARIO = "decoder-layers"

# Shared by all tabs, so that runs take turns on the GPU.
WORKER = Worker()
_QUEUE = ThreadPoolExecutor(max_workers=1)


def recorded_runs() -> list[Path]:
    """The first scenario's comes first."""
    paths = (data_folder("scenarios") / "recorded").glob(f"*{RUN_SUFFIX}")
    return sorted(paths, key=lambda path: (path.stem != FIRST_SCENARIO, path.stem))


@cache
def _recorded_view(path: Path) -> RunView:
    return view_of(load_run(path), Origin.RECORDED)


def _uploaded_run(filename: str, data: bytes) -> Run:
    try:
        return load_run(data)
    except InputError as error:
        raise InputError(f"{filename}: {error}") from None


@dataclass
class Session:
    """An action that fails leaves its message in `error`, and changes nothing else."""

    scenario: Scenario
    choice: str  # the scenario's entry in the list
    device: int = 0
    own_scenarios: dict[str, Scenario] = field(default_factory=dict)
    gpus: list[str] = field(default_factory=lambda: list(PROFILES))  # and a file named in the shell
    revision: int = 0  # counts changes of scenario, so that the widgets know to start again
    view: RunView | None = None
    pending: Future[RunView] | None = None
    error: str | None = None

    @staticmethod
    def opening(launch: Launch) -> "Session":
        """Opens on the file asked for, else on a recorded run, else on a simulated one."""
        session = Session(load(FIRST_SCENARIO), FIRST_SCENARIO, launch.device)
        if launch.file is not None:
            session._open_file(launch.file, launch.overrides)
        elif recorded := recorded_runs():
            session.open_recorded(recorded[0])
        else:
            session.start({}, "sim")
        return session

    def choices(self) -> list[str]:
        return list(dict.fromkeys([*self.own_scenarios, *builtin_names()]))

    def pick(self, choice: str) -> None:
        with self._attempt():
            self._select(choice, self.own_scenarios.get(choice) or load(choice))

    def upload(self, filename: str, data: bytes) -> None:
        with self._attempt():
            if is_saved_run(filename):
                self._show_saved(view_of(_uploaded_run(filename, data), Origin.FILE))
            else:
                self._adopt(parse(data, filename))

    def open_recorded(self, path: Path) -> None:
        with self._attempt():
            self._show_saved(_recorded_view(path))

    def start(self, overrides: Mapping[str, object], backend: str, check: bool = False) -> None:
        """Queues a run. It goes on through reruns of the page, and `finish` collects it."""
        with self._attempt():
            scenario = replace(self.scenario.with_settings(overrides))  # a copy without its cached graph
            if str(scenario.settings.gpu) not in self.gpus:
                raise InputError(
                    f"gpu: the page opens no file on the server; choose from {', '.join(self.gpus)}, "
                    "or start `vdcores ui FILE --set gpu=PROFILE.json`"
                )
            job = (scenario, backend, check, self.device)
            self.pending = _QUEUE.submit(lambda: view_of(WORKER.call(jobs.run_scenario, *job), Origin.FRESH))

    def finish(self) -> None:
        """Waits for the pending run, and shows it."""
        if pending := self.pending:
            try:
                with self._attempt():
                    self.view = pending.result()
            finally:
                self.pending = None

    def _open_file(self, file: str, overrides: Mapping[str, object]) -> None:
        with self._attempt():
            if is_saved_run(file):
                self._show_saved(view_of(load_run(Path(file)), Origin.FILE))
            else:
                self._adopt(load(file).with_settings(from_command_line(overrides)))
                self.gpus = list(dict.fromkeys([*self.gpus, str(self.scenario.settings.gpu)]))
                self.start({}, "auto")

    def _show_saved(self, view: RunView) -> None:
        self.view = view
        with suppress(InputError):  # a trace is worth showing even where its scenario cannot be run
            self._adopt(view.scenario())

    def _adopt(self, scenario: Scenario) -> None:
        """Selects a scenario from elsewhere. Unless it equals a built-in one, it gets its own entry."""
        scenario.graph()
        choice = scenario.name
        if choice not in builtin_names() or load(choice).document() != scenario.document():
            choice = f"{scenario.name} (opened)"
            self.own_scenarios[choice] = scenario
        self._select(choice, scenario)

    def _select(self, choice: str, scenario: Scenario) -> None:
        self.choice, self.scenario = choice, scenario
        self.revision += 1

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        self.error = None
        try:
            yield
        except (InputError, RunError) as error:
            self.error = str(error)
