"""torch.compile at batch 1: backend="vdcores" against mode="reduce-overhead", with call overhead included.

    python -m benchmarks.torch_compile [--seconds 60] [--out FILE.json]

Each model and compiler gets a process. They compile side by side, and are then timed one at a time,
in several rounds, so that a busy spell on the host does not decide a figure.
"""

import argparse
import multiprocessing
import os
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import print_table, save

SIZES = {"Llama-3.2-1B": (2048, 8192), "Llama-3.1-8B": (4096, 14336)}  # hidden and intermediate
CASES = [(model, size) for model in ("gated MLP stack", "decoder layer") for size in SIZES]
COMPILERS = {"vdcores": {"backend": "vdcores"}, "reduce-overhead": {"mode": "reduce-overhead"}}
_WARM_UPS, _CALLS, _BURSTS, _ROUNDS = 6, 60, 5, 7
_MOST_ERROR = 2**-5  # of eager PyTorch's largest value


def prepare(
    model: str, sizes: tuple[int, int], compiler: str, device: str
) -> tuple[Callable[[], Any], float]:
    """A warm call, and its largest error against eager PyTorch over several inputs."""
    import torch

    import vdcores.torch_backend
    from benchmarks.torch_models import build

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    module = build(model, *sizes, device)
    inputs = torch.randn(_WARM_UPS, 1, 1, sizes[0], device=device).bfloat16()
    expected = torch.stack([module(x) for x in inputs]).float()
    fast, x = torch.compile(module, **COMPILERS[compiler]), inputs[0].clone()
    got = torch.stack([fast(x.clone()).clone() for x in inputs]).float()
    for summary in vdcores.torch_backend.summaries():
        print(f"{model}, hidden {sizes[0]}: {summary}", flush=True)
    return lambda: fast(x), float((got - expected).abs().max() / expected.abs().max())


def _times_us(call: Callable[[], Any]) -> dict[str, float]:
    import torch

    def mean_us(calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls * 1e6

    mean_us(_CALLS)
    return {
        "back_to_back_us": median(mean_us(_CALLS) for _ in range(_BURSTS)),
        "alone_us": median(mean_us(1) for _ in range(_CALLS)),
    }


def _work(pipe: Connection, model: str, size: str, compiler: str) -> None:
    try:
        call, error = prepare(model, SIZES[size], compiler, "cuda")
        pipe.send({"error": error})
        while pipe.recv():  # until it is killed: leaving would disturb the next one's timing
            pipe.send(_times_us(call))
    except Exception:
        print(f"{model}, {size}, {compiler} failed:\n{traceback.format_exc()}", flush=True)


def _receive(pipe: Connection, seconds: float) -> dict[str, float]:
    try:
        return pipe.recv() if pipe.poll(max(seconds, 0)) else {}
    except EOFError:
        return {}


def measure(seconds: float) -> dict[tuple[str, ...], dict[str, float]]:
    """What has not compiled after `seconds` is left out."""
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    os.environ.setdefault("OMP_NUM_THREADS", "2")
    context, deadline, workers = multiprocessing.get_context("spawn"), time.monotonic() + seconds, {}
    for job in ((*case, compiler) for case in CASES for compiler in COMPILERS):
        ours, theirs = context.Pipe()
        workers[job] = ours, context.Process(target=_work, args=(theirs, *job))
        workers[job][1].start()
        theirs.close()
    results = {job: _receive(pipe, deadline - time.monotonic()) for job, (pipe, _) in workers.items()}
    for job, (_, process) in workers.items():
        if not results[job]:
            print(f"{', '.join(job)}: failed, or not compiled in {seconds:g} s", flush=True)
            process.kill()
            process.join()
    pipes = {job: pipe for job, (pipe, _) in workers.items() if results[job]}
    try:
        rounds = [{job: _timed(pipe) for job, pipe in pipes.items()} for _ in range(_ROUNDS)]
    finally:
        for _, process in workers.values():
            process.kill()
    return {
        job: results[job] | {key: median(times[job][key] for times in rounds) for key in rounds[0][job]}
        for job in pipes
    }


def _timed(pipe: Connection) -> dict[str, float]:
    pipe.send("go")
    return pipe.recv()


def _row(case: tuple[str, str], ours: dict[str, float], theirs: dict[str, float]) -> list[str]:
    cells = [*case, f"{ours['error']:.4f}" + " WRONG" * (not ours["error"] <= _MOST_ERROR) if ours else "-"]
    for key in "back_to_back_us", "alone_us":
        cells += [f"{result[key]:.1f}" if result else "-" for result in (ours, theirs)]
        cells.append(f"{theirs[key] / ours[key]:.2f}" if ours and theirs else "-")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="allowed for compiling")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    results = measure(options.seconds)
    times = [f"{name} µs" for name in COMPILERS]
    print_table(
        ["model", "sizes", "error", *times, "speed-up", *(f"{name}, alone" for name in times), "speed-up"],
        [_row(case, *(results.get((*case, name), {}) for name in COMPILERS)) for case in CASES],
    )
    save({", ".join(job): result for job, result in results.items()}, options.out)


if __name__ == "__main__":
    main()
