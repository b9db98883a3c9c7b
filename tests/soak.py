"""Long checks that the engine is right every time. The test suite runs short ones.

python -m tests.soak launches [COUNT]    one model, bit for bit, with changing inputs
python -m tests.soak graphs [COUNT]      random graphs and settings, with delays in the virtual cores
python -m tests.soak once                a few steps of each kind of op, to run under compute-sanitizer
"""

import multiprocessing
import sys

import numpy as np
from tests.random_graphs import pick, random_settings, real_graph, tensor_graph
from tests.workloads import machine_for, small_decoder

from vdcores.analysis.check import check_values
from vdcores.formats.load import load
from vdcores.graph.builder import Builder

_INPUTS = 3  # odd, so that each meets both sets of tagged results


def launches(count=100_000, graph=None):
    """The number of launches whose logits differ from the first with that token. Half of them are traced."""
    import cupy as cp

    with machine_for(graph or load("smollm2-135m").graph(), "cuda") as machine:
        logits = machine.stored(machine.program.symbols.outputs["logits"], 0)[1].view(np.uint32)
        inputs, expected = [], []
        for token in range(_INPUTS):
            machine.write("tokens", np.array([token]))
            machine.step()
            inputs.append(machine.device_registers.copy())
            expected.append(logits.copy())
        assert len({values.get().tobytes() for values in expected}) == _INPUTS
        wrong, ways = cp.zeros(count, np.uint8), (machine.launch, machine.traced_launch()[0])
        check_and_poison = cp.ElementwiseKernel(
            "uint32 expected, int64 launch",
            "uint32 got, raw uint8 wrong",
            "if (got != expected) wrong[launch] = 1; got = 0x7fc00000",
        )
        for launch in range(count):
            machine.device_registers[...] = inputs[launch % _INPUTS]
            ways[launch // 5 % 2]()
            check_and_poison(expected[launch % _INPUTS], launch, logits, wrong)
        machine.finish()
        return int(wrong.get().sum())


def random_case(seed):
    random = np.random.default_rng(seed)
    graph = (
        real_graph(random)[0]
        if seed % 3 == 0
        else tensor_graph(random, pick(random, (64, 192, 576), (256, 768, 1024)))
    )
    more = {"copies": pick(random, "auto", "auto", "cp.async"), "weights": pick(random, "auto", "packed")}
    settings = random_settings(random) | more
    return graph, settings | {"buffer": None} if settings["granularity"] < 4096 else settings


def graph_error(seed):
    """Raises RunError if a step differs from the reference."""
    graph, settings = random_case(seed)
    with machine_for(graph, "cuda", **settings) as machine:
        machine.delays = True
        return max(check_values(graph, machine) for _ in range(3))


def graphs(count=500):
    """The largest error."""
    with multiprocessing.get_context("spawn").Pool() as pool:
        return max(pool.imap_unordered(graph_error, range(count)))


def once():
    """The largest error."""
    g = Builder()
    cases = [
        (small_decoder((3000, 40, 1, 700), hidden_size=256, num_hidden_layers=1), {"weights": "packed"}),
        (small_decoder(model_type="qwen3_moe", num_experts=8, moe_intermediate_size=64), {"buffer": 65536}),
        (g.build(c=g.matmul("c", g.input("a", 130, 256), g.weight("b", 300, 256))), {}),
    ]
    errors = []
    for graph, settings in cases:
        with machine_for(graph, "cuda", sms=4, **settings) as machine:
            errors += [check_values(graph, machine) for _ in range(2)]
    return max(errors)


if __name__ == "__main__":
    check = {"launches": launches, "graphs": graphs, "once": once}[sys.argv[1]]
    print(check.__doc__.partition(".")[0], check(*map(int, sys.argv[2:])), sep=": ")
