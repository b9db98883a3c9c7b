"""Small graphs and shortcuts that the engine's tests share."""

from dataclasses import replace

from vdcores.analysis.check import check_values
from vdcores.backends import open_machine
from vdcores.compiler.pipeline import compile_graph
from vdcores.gpus import H100
from vdcores.graph.builder import Builder
from vdcores.graph.weights import SeededWeights
from vdcores.models.config import ModelConfig
from vdcores.models.decoder import decoder
from vdcores.settings import Settings

QWEN3_30B = "qwen3-30b-a3b"


def small_decoder(lengths=(70,), capacity=None, **fields):
    """Sizes that divide by nothing convenient."""
    sizes = {"hidden_size": 200, "intermediate_size": 333, "vocab_size": 1003, "num_hidden_layers": 3}
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": 24}
    config = ModelConfig.from_fields({"model_type": "qwen3", **sizes, **heads, **fields})
    return decoder(config, lengths, capacity)


def chain(width=512, links=2):
    g = Builder()
    x = g.input("x", 1, width)
    for link in range(links):
        x = g.linear(f"y{link}", x, g.weight(f"w{link}", width, width))
    return g.build(y=x)


def compiled(graph, **settings):
    return compile_graph(graph, Settings(**settings), H100)


def machine_for(graph, backend, **settings):
    return open_machine(graph, SeededWeights(), Settings(**settings), backend)


def error_of(graph, backend, **settings):
    with machine_for(graph, backend, **settings) as machine:
        return check_values(graph, machine)


def find(program, opcode, operator):
    """The first instruction with this opcode label in this operator."""
    labels = program.symbols.labels
    return next(
        pc
        for pc, label in enumerate(program.notes["label"])
        if label >= 0 and (labels[label].opcode, labels[label].operator) == (opcode, operator)
    )


def edited(program, pc, **fields):
    code = program.instructions.copy()
    for name, value in fields.items():
        code[name][pc] = value
    return replace(program, code=code.tobytes())
