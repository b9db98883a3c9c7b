"""Every op, cut into tasks and tiles, against its plain meaning on whole tensors."""

import numpy as np
import pytest
from tests.workloads import error_of, machine_for

from vdcores.errors import InputError
from vdcores.graph.builder import Builder
from vdcores.graph.tensor import BF16, F32

ONE_ROUNDING = 2**-7


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs", "bias", "dtype", "settings"),
    [
        (1, 2048, 2048, False, BF16, {}),
        (1, 1, 1, True, BF16, {}),
        (3, 1055, 49_153 // 16, True, F32, {"granularity": 2048}),
        (1, 14_336, 40, False, BF16, {"sms": 2, "granularity": 65536}),
        (9, 577, 1001, True, BF16, {"sms": 3}),
        (16, 64, 20_000, False, F32, {"sms": 5}),
    ],
)
def test_linear(backend, rows, inputs, outputs, bias, dtype, settings):
    g = Builder()
    x = g.copy("handed over", g.input("x", rows, inputs))
    y = g.linear(
        "y", x, g.weight("w", outputs, inputs), g.weight("b", outputs, std=1) if bias else None, dtype
    )
    assert error_of(g.build(y=y), backend, fusion=False, **settings) <= (
        1e-5 if dtype == F32 else ONE_ROUNDING
    )


@pytest.mark.parametrize(
    ("rows", "columns", "width"), [(1, 4096, 4096), (3, 1001, 1001), (2, 37, 37), (5, 1200, 40)]
)
def test_rms_norm(backend, rows, columns, width):
    g = Builder()
    y = g.rms_norm("y", g.input("x", rows, columns), g.weight("w", width, mean=1, std=0.1))
    assert error_of(g.build(y=y), backend) <= ONE_ROUNDING


def test_elementwise_ops_embedding_and_rope(backend):
    g = Builder()
    rows = g.index("rows", [6, 0, 3], limit=7)
    x, e = g.input("x", 3, 1000), g.embedding("e", g.weight("table", 7, 1000, std=3), rows)
    table = g.table("angles", 7, 20, lambda: np.random.default_rng(0).uniform(-1, 1, (7, 20)))
    turned = g.rope("turned", g.silu_mul("gated", e, g.add("sum", x, e)), g.embedding("row", table, rows))
    assert error_of(g.build(y=turned), backend, fusion=False) <= ONE_ROUNDING


@pytest.mark.parametrize(
    ("lengths", "kv_heads", "group", "head_dim"),
    [
        ([128], 8, 4, 64),
        ([1, 2, 17, 1000], 2, 7, 128),
        ([300, 16], 1, 18, 20),
        ([65], 3, 1, 256),
        ([5000, 1, 700], 2, 12, 36),
    ],
)
def test_attention(backend, lengths, kv_heads, group, head_dim):
    g, rows = Builder(), len(lengths)
    heads = {"q": kv_heads * group, "k": kv_heads, "v": kv_heads}
    q, k, v = (
        g.rms_norm(n, g.input(f"{n}0", rows, h * head_dim), g.weight(f"{n}.w", h * head_dim, mean=1.5))
        for n, h in heads.items()
    )
    position = g.index("position", [length - 1 for length in lengths], limit=max(lengths))
    y = g.attention("y", q, k, v, g.cache("kv", rows, kv_heads, max(lengths), head_dim), position)
    assert error_of(g.build(y=y), backend, fusion=False) <= 2 * ONE_ROUNDING


def test_argmax_takes_the_first_of_equals_and_ranks_as_numpy_does(backend):
    x = -1 - np.random.default_rng(0).random((5, 49_153), np.float32)
    x[1, [49_152, 30_000, 30_001]] = 5
    x[2, [700, 9]] = [0.0, -0.0]
    x[3, [48_000, 2]] = [np.nan, np.inf]
    x[4] = -np.inf
    g = Builder()
    with machine_for(g.build(best=g.argmax("best", g.input("x", *x.shape))), backend) as machine:
        machine.write("x", x)
        machine.step()
        assert machine.read("best").ravel().tolist() == [x[0].astype(BF16).argmax(), 30_000, 9, 48_000, 0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.linear("y", x, g.weight("w", 4, 9)), r"linear 'y': 'w' has shape \(4, 9\).*\(4, 8\)"),
        (lambda g, x: g.linear("y", x, g.input("w", 4, 8)), "'w' is declared as input"),
        (lambda g, x: g.add("y", x, g.input("z", 2, 9)), "add 'y': 'z' has shape"),
        (lambda g, x: g.rms_norm("y", x, g.weight("w", 3)), "'w' has 3 values, but needs 8"),
        (lambda g, x: g.embedding("y", g.weight("w", 3, 8), g.index("i", [0], 4)), "needs 4 rows"),
        (lambda g, x: g.copy("y", g.input("z", 17, 8)), "up to 16 rows"),
    ],
)
def test_inputs_that_do_not_fit_are_named(build, message):
    g = Builder()
    with pytest.raises(InputError, match=message):
        build(g, g.input("x", 2, 8))
