"""A fused micro-op of your own: a clamped GeGLU, in one pass over memory."""

import numpy as np

import vdcores


@vdcores.elementwise("""
    const float gelu = __fdividef(gate, 1 + __expf(-1.702f * gate));
    return fminf(fmaxf(gelu * up, -7), 7);
""")
def clamped_geglu(gate: np.ndarray, up: np.ndarray) -> np.ndarray:
    return np.clip(gate / (1 + np.exp(-1.702 * gate)) * up, -7, 7)


def graph(columns: int) -> vdcores.Graph:
    g = vdcores.Builder()
    gate, up = g.input("gate", 1, columns), g.input("up", 1, columns)
    return g.build(y=g.apply("geglu", clamped_geglu, gate, up))


if __name__ == "__main__":
    s = vdcores.compile(graph(2**22)).run(check=True).summary
    print(f"{s.latency_us:.1f} µs ({s.timing}), floor {s.floor_us:.1f} µs, error {s.max_error:.1e}")
