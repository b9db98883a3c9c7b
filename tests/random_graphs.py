"""Seeded graphs, settings and schedules for the property tests."""

from itertools import pairwise

import numpy as np

from vdcores.compiler.task_table import Placement
from vdcores.gpus import H100, Rates
from vdcores.graph.builder import Builder
from vdcores.graph.micro_op_builder import MicroOpBuilder

ROWS, NORMED = 2, 64  # fixed, so that all the graphs share a few kernels


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def random_policy(random):
    """Any SM, any flow, and any order in which a task comes after those that it waits for."""
    seed = random.integers(2**32)

    def scattered(tasks):
        random, order = np.random.default_rng(seed), np.zeros(len(tasks))
        for task in range(len(tasks)):
            order[task] = order[tasks.producers(task)].max(initial=0) + random.uniform(0.01, 1) ** 4
        sm = np.where(tasks.pin < 0, random.integers(tasks.sms, size=len(tasks)), tasks.pin)
        return Placement(sm, order, random.random(len(tasks)) < 0.3)

    return scattered


def random_settings(random):
    tile = pick(random, 2048, 4096, 16384, 32768)
    return {
        "mode": pick(random, "decoupled", "decoupled", "coupled", "kernels"),
        "granularity": tile,
        "wait": pick(random, "chunk", "operator"),
        "compression": pick(random, "loops", "edges", "none"),
        "flows": pick(random, True, True, False),
        "fusion": pick(random, True, False),
        "placement": pick(random, "greedy", "round-robin", random_policy(random), random_policy(random)),
        "buffer": pick(random, None, tile, 3 * tile),
        "in_flight": pick(random, None, tile, 4 * tile),
        "instruction_cache": pick(random, True, False),
        "sms": pick(random, 2, 3, 7, 40),
    }


def random_gpu(random):
    """Rates and delays up to 30 times off, so that the simulator runs micro-ops in another order."""
    rates = {name: rate * 30 ** random.uniform(-1, 1) for name, rate in H100.rates}
    return H100.model_copy(update={"rates": Rates(**rates)})


def tensor_graph(random, widths=(64, 192, 576)):
    g = Builder()

    def grow(values, prefix, count):
        for name in (f"{prefix}{number}" for number in range(count)):
            x = pick(random, *values[-4:])
            twin = pick(random, *(value for value in values if value.shape == x.shape))
            match pick(random, "linear", "linear", "rms_norm", "add", "silu_mul", "copy"):
                case "linear":
                    values.append(g.linear(name, x, g.weight(f"{name}.w", pick(random, *widths), x.columns)))
                case "rms_norm":
                    values.append(g.rms_norm(name, x, g.weight(f"{name}.w", NORMED, mean=1, std=0.1)))
                case "copy":
                    values.append(g.copy(name, x))
                case binary:
                    values.append(getattr(g, binary)(name, x, twin))
        return values

    def layer(x):
        last = grow([x], "inner", 4)[-1]
        return g.linear("back", last, g.weight("back.w", x.columns, last.columns))

    values = grow([g.input("x", ROWS, widths[1])], "before", 6)
    values.append(g.repeat(int(random.integers(1, 4)), layer, values[-1]))
    values = grow(values, "after", 4)
    return g.build(y=values[-1], z=pick(random, *values[1:]))


def real_graph(random, forget=None):
    """Layers of tasks, each of which reads any slice of any earlier result, with synthetic micro-ops between.

    Also returns each (store, load) that shares data. `forget` is one of these to leave out of `after`.
    """
    g, shared = MicroOpBuilder(), []
    stores = {g.input("x", ROWS, 256): []}
    gain = g.weight("gain", NORMED, mean=1, std=0.1)

    def load(id, width, after=()):
        tensor = pick(random, *stores)
        first = 8 * int(random.integers((tensor.columns - width) // 8 + 1))
        writers = [name for name, start, stop in stores[tensor] if start < first + width and first < stop]
        shared.extend((name, id) for name in writers)
        after = [*after, *(name for name in writers if (name, id) != forget)]
        return g.load(id, tensor, columns=(first, first + width), after=after)

    pauses = []
    for layer in range(4):
        result, written = g.result(f"r{layer}", ROWS, 256), []
        weight = g.weight(f"w{layer}", 256, pick(random, 64, 128, 256))
        cuts = [0, *np.unique(64 * random.integers(1, 4, 2)).tolist(), 256]
        for first, stop in pairwise(cuts):
            id = f"{layer}.{first}"
            x = load(f"{id}.x", weight.columns, pauses[-1:] if random.random() < 0.5 else ())
            tiles = g.load_tiles(f"{id}.w", weight, (first, stop), flow=pick(random, 0, 0, 1))
            value = g.compute(f"{id}.linear", "linear", x, tiles, sm=pick(random, None, None, 0, 1))
            for opcode in random.permutation(["add", "silu_mul", "copy", "rms_norm"])[:3].tolist():
                others = [] if opcode == "copy" else [f"{id}.{opcode}.b"]
                for other in others:
                    g.load(other, gain) if opcode == "rms_norm" else load(other, stop - first)
                value = g.compute(f"{id}.{opcode}", opcode, value, *others)
            written.append((g.store(f"{id}.store", value, result, columns=(first, stop)), first, stop))
        stores[result] = written
        pauses.append(g.synthetic(f"{layer}.pause", bytes=50_000, after=[f"{layer}.0.linear"]))
    return g.build(), shared


def synthetic_graph(random, count=40):
    g = MicroOpBuilder()
    for node in range(count):
        size = int(2 ** random.uniform(4, 19))
        cost = pick(
            random, {"bytes": size}, {"flops": 200.0 * size}, {"duration_us": random.uniform(0.1, 3)}, {}
        )
        after = map(str, random.integers(node, size=random.integers(4)) if node else ())
        options = {"sm": pick(random, None, None, None, 0, 1), "priority": pick(random, 0, 0, 1)}
        g.synthetic(str(node), pick(random, "load", "compute", "store", None), **cost, **options, after=after)
    return g.build()
