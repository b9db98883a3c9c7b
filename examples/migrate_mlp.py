"""Moves an MLP from three ordinary kernels to micro-ops, one at a time: python migrate_mlp.py [FOLDER]

Each step is checked, and leaves its timeline as an SVG and as a run that `vdcores ui` opens.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np

import vdcores
from vdcores.formats.vdrun import save_run

HIDDEN, WIDE = 2048, 8192
ORDER = ("down", "relu", "up")

RELU = """
extern "C" __global__ void relu(short* out, const short* x, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = x[i] < 0 ? 0 : x[i];  // bf16 has its sign where a short has
}"""


@cache
def raw_relu():
    import cupy

    return cupy.RawKernel(RELU, "relu")


def launch_relu(out, x):
    raw_relu()((-(-x.size // 256),), (256,), (out, x, np.int32(x.size)))


def launch_cublas(out, x, weight):
    import torch

    torch.mm(x, weight.T, out=out)


relu = vdcores.Kernel(launch_relu, meaning=lambda x: np.maximum(x, 0))
matmul = vdcores.Kernel(launch_cublas, meaning=lambda x, weight: x @ weight.T, arrays="torch")


def mlp(moved):
    """The nodes in `moved` are micro-ops, and the others are still kernels."""
    g = vdcores.Builder()

    def project(name, x, width):
        weight = g.weight(f"{name}.weight", width, x.columns)
        return g.linear(name, x, weight) if name in moved else g.apply(name, matmul, x, weight)

    h = project("up", g.input("x", 1, HIDDEN), WIDE)
    h = g.relu("relu", h) if "relu" in moved else g.apply("relu", relu, h)
    return g.build(y=project("down", h, HIDDEN))


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "migration")
    folder.mkdir(parents=True, exist_ok=True)
    runs = []
    for count in range(len(ORDER) + 1):
        name = f"{', '.join(ORDER[:count])} as micro-ops" if count else "three kernels"
        with vdcores.compile(mlp(ORDER[:count])) as step:
            runs.append(step.run(check=True, name=name))
        print(f"{name}: {runs[-1].summary.latency_us:.1f} µs ({runs[-1].summary.timing})")
    for count, run in enumerate(runs):
        save_run(run, folder / f"step-{count}.vdrun")
        svg = run.svg(length_us=max(other.trace.duration_us for other in runs))
        (folder / f"step-{count}.svg").write_text(svg, encoding="utf-8")
