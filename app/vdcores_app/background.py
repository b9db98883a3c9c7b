"""Work that goes on through reruns of the page. The queues are shared by all tabs, so runs take turns."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from vdcores_app.worker import Control, Worker

T = TypeVar("T")


class Queue:
    def __init__(self) -> None:
        self.worker = Worker()
        self.thread = ThreadPoolExecutor(max_workers=1)


RUNS = Queue()
COMPILES = Queue()  # apart, so that counting micro-ops never waits for a run


class Job(Generic[T]):
    """`work` is done in the queue's thread, and `collect` hands its result to `then` in the caller's."""

    def __init__(self, title: str, work: Callable[[Control], T], then: Callable[[T], None]) -> None:
        self.title, self.control, self._then = title, Control(), then
        self._future: Future[T] = RUNS.thread.submit(work, self.control)

    def done(self, within_s: float) -> bool:
        return bool(wait([self._future], within_s).done)

    def collect(self) -> None:
        self._then(self._future.result())

    def cancel(self) -> None:
        self._future.cancel()
        self.control.cancel()
