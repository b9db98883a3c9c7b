"""A process that runs the engine for the app, so that a fault on the GPU cannot take the app with it.

It is a plain subprocess. `multiprocessing` would run `__main__` again in the child, and under Streamlit
that is the page.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from vdcores.errors import InputError, RunError

P = ParamSpec("P")
T = TypeVar("T")


class Worker:
    """Runs one call at a time, stays warm between calls, and is replaced after a failed one."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """`function(...)` in the worker. Whatever goes wrong there is an InputError or a RunError here."""
        request = pickle.dumps((function, args, kwargs))
        with self._turn:
            reply = self._exchange(request)
            if isinstance(reply, RunError):
                self.close()  # its CUDA context may be beyond use
        if isinstance(reply, InputError | RunError):
            raise reply
        return reply

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def _exchange(self, request: bytes) -> Any:
        process = self._running()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return RunError(f"The engine's process died ({_ending(process)}). The next run starts a new one.")

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        return self._process


def _ending(process: subprocess.Popen[bytes]) -> str:
    status = process.wait()
    return f"signal {-status}: {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"


def _answer(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return function(*args, **kwargs)
    except InputError as error:
        return InputError(str(error))
    except RunError as error:
        return RunError(str(error))
    except Exception as error:
        traceback.print_exc()
        return RunError(f"The engine failed with {type(error).__name__}: {error}")


def _serve() -> None:
    """Answers requests until the app closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the engine prints must not get among the replies
    with contextlib.suppress(EOFError, BrokenPipeError), replies:
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()


if __name__ == "__main__":
    _serve()
