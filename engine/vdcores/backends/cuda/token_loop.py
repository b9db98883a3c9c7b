"""A decoder's steps back to back on the GPU, with the host only enqueueing and listening."""

from collections import deque
from collections.abc import Callable, Generator, Sequence

import cupy as cp
import cupyx
import numpy as np

from vdcores.backends.cuda.jit import compile_file
from vdcores.backends.cuda.machine import CudaMachine
from vdcores.graph.tensor import Array

STEPS_AHEAD = 16  # covers a pause of the host; as many steps may run in vain after an end token


class TokenLoop:
    """`choose(n)` enqueues the choice of the nth new token from the last step, and returns it as one int32.

    The caller has checked that the prompt's tokens and `count` more fit the machine's indices.
    """

    def __init__(
        self, machine: CudaMachine, prompt_ids: Sequence[int], count: int, choose: Callable[[int], Array]
    ) -> None:
        self._machine, self._launch, self._choose = machine, machine.launch, choose
        self._kernel = cp.RawModule(path=str(compile_file("advance.cu", {}).path)).get_function("advance")
        self._indices = machine.index_values("tokens"), machine.index_values("positions")
        self._prompt = cp.asarray(np.array(prompt_ids, np.int32))
        self._log = cupyx.zeros_pinned((len(prompt_ids) + count, 2), np.uint64)
        choose(0)  # CuPy compiles a kernel on its first use, which must not count as a token's latency
        machine.finish()

    def steps(self) -> Generator[tuple[int, float], None, None]:
        """For each step, the token that follows it and the microseconds since the one before."""
        enqueued: deque[cp.cuda.Event] = deque()
        positions = len(self._log)
        try:
            self._advance_to(0)
            for position in range(1, positions):
                for ahead in range(position + len(enqueued), min(position + STEPS_AHEAD, positions)):
                    self._launch()
                    self._advance_to(ahead)
                    enqueued.append(cp.cuda.Event(disable_timing=True))
                    enqueued[-1].record()
                enqueued.popleft().synchronize()
                if self._machine.stalled:
                    break
                (_, before_ns), (token, now_ns) = self._log[position - 1 : position + 1].tolist()
                yield token, (now_ns - before_ns) / 1e3
        finally:
            self._machine.fetch_indices()
            self._machine.finish()

    def _advance_to(self, position: int) -> None:
        new = position - len(self._prompt)
        token = self._choose(new) if new >= 0 else self._prompt[position : position + 1]
        log = np.uint64(self._log.ctypes.data)  # pinned memory has the same address on the device
        self._kernel((1,), (1,), (token, np.int32(position), *self._indices, self._machine.abort, log))
