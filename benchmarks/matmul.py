"""The 4096 x 4096 x 4096 product in bf16 against cuBLAS, on the same values.

python -m benchmarks.matmul
"""

from functools import partial

import cupy as cp
import numpy as np
import torch

from benchmarks.common import REPEATS, print_table
from benchmarks.gpu import median_us, on_gpu
from vdcores.analysis.check import TOLERANCE, relative_error
from vdcores.backends.cuda import floor
from vdcores.formats.load import load
from vdcores.graph.graph import Graph
from vdcores.graph.weights import source_bits


def main() -> None:
    scenario = load("matmul")
    graph = scenario.graph()
    assert isinstance(graph, Graph)
    (node,) = graph.nodes
    bits = (source_bits(tensor, scenario.weights(), 0, slice(None), cp) for tensor in node.inputs)
    a, b = (torch.from_dlpack(words.view(np.int16)).view(torch.bfloat16) for words in bits)
    out = a @ b.T
    with on_gpu(scenario) as machine:
        times = {"engine": median_us(machine)}
        if not relative_error(machine.read(node.name), out.float().cpu().numpy()) <= TOLERANCE:
            raise SystemExit("the engine's product is not cuBLAS's")
    layouts = [(left, right) for left in (a, a.T.contiguous().T) for right in (b.T, b.T.contiguous())]
    times["cuBLAS, in its best layout"] = min(
        float(np.median(floor.time_us(partial(torch.mm, *pair, out=out), REPEATS, cold=True)))
        for pair in layouts
    )
    flops, best_us = node.op.flops(*node.inputs), times["cuBLAS, in its best layout"]
    rows = [
        [name, f"{us:.1f}", f"{flops / us / 1e6:.0f}", f"{best_us / us:.2f}"] for name, us in times.items()
    ]
    print_table(["", "µs", "TFLOP/s", "of cuBLAS"], rows)


if __name__ == "__main__":
    main()
