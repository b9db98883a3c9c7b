"""One decoding step at batch 1 and context 128: the engine, the memory floor and tuned PyTorch, in one run.

python -m benchmarks.decode [MODEL ...] [--out FILE.json]
"""

import argparse
import gc
from pathlib import Path

import cupy as cp
import numpy as np
import torch

from benchmarks.common import MODELS, REPEATS, latencies_us, on_gpu, print_table, save
from benchmarks.peer import Peer
from vdcores.analysis.metrics import bytes_moved
from vdcores.backends.cuda import floor
from vdcores.formats.load import load
from vdcores.graph.graph import Graph
from vdcores.graph.tensor import Array
from vdcores.models.config import ModelConfig

_AGREEMENT = 0.06  # of the logits' norm: two bf16 evaluations of 36 layers differ by about half of this
_BACK_TO_BACK = 20


def engine(name: str) -> tuple[dict[str, float], Array]:
    free_before = cp.cuda.Device().mem_info[0]
    with on_gpu(load(name)) as machine:
        machine.step()
        held, logits = free_before - cp.cuda.Device().mem_info[0], machine.read("logits")
        figures = {
            "traced_us": float(np.median([machine.trace(cold=True)[0] for _ in range(5)])),
            "floor_us": bytes_moved(machine.steps()) / floor.read_bandwidth(0) / 1e3,
            "device_gb": held / 1e9,
        }
    modes = latencies_us(name, ["", "mode=kernels"])
    return figures | {"engine_us": modes[""], "kernels_us": modes["mode=kernels"]}, logits


def peer(name: str, expected: Array) -> dict[str, float]:
    """The peer gets the better of two timings: the engine's own method, and replays back to back."""
    scenario = load(name)
    graph = scenario.graph()
    assert isinstance(graph, Graph)
    model = Peer(ModelConfig.from_fields(scenario.document()["model"]), graph, scenario.weights(), cp)
    replay, logits = model.tuned()
    replay()
    difference = float(np.linalg.norm(logits.float().cpu().numpy() - expected) / np.linalg.norm(expected))
    if not difference < _AGREEMENT:
        raise SystemExit(f"{name}: the engine's logits and the peer's differ by {difference:.3f}")
    alone = floor.time_us(replay, REPEATS, cold=True)
    queued = floor.time_us(lambda: [replay() for _ in range(_BACK_TO_BACK)], 3, cold=False) / _BACK_TO_BACK
    return {"peer_us": float(min(np.median(alone), np.median(queued))), "difference": difference}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    gpu, versions = torch.cuda.get_device_name(), f"PyTorch {torch.__version__}, CuPy {cp.__version__}"
    print(f"{gpu}, reads {floor.read_bandwidth(0):.0f} GB/s; {versions}\n")
    results = {}
    for name in arguments.models:
        figures, logits = engine(name)
        results[name] = figures | peer(name, logits)
        save(results, arguments.out)
        gc.collect()
        torch.cuda.empty_cache()
        cp.get_default_memory_pool().free_all_blocks()
    header = (
        "model",
        "engine µs",
        "floor µs",
        "PyTorch µs",
        "over floor",
        "speed-up",
        "`kernels` µs",
        "tracing",
        "GB held",
    )
    print_table(header, [_row(name, figures) for name, figures in results.items()])


def _row(name: str, f: dict[str, float]) -> list[str]:
    times = [f"{f[key]:.0f}" for key in ("engine_us", "floor_us", "peer_us")]
    ratios = [f"{f['engine_us'] / f['floor_us']:.2f}", f"{f['peer_us'] / f['engine_us']:.2f}"]
    tracing = f"{f['traced_us'] / f['engine_us'] - 1:+.1%}"
    return [name, *times, *ratios, f"{f['kernels_us']:.0f}", tracing, f"{f['device_gb']:.2f}"]


if __name__ == "__main__":
    main()
