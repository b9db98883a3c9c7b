"""The compiler's stages, in order."""

from dataclasses import replace

from vdcores.compiler.encode import encode
from vdcores.compiler.granularity import choose_tiles
from vdcores.compiler.lower import lower
from vdcores.compiler.place import place
from vdcores.compiler.program import Program
from vdcores.compiler.verify import verify
from vdcores.errors import InputError
from vdcores.gpus import Gpu
from vdcores.graph.graph import Graph
from vdcores.settings import Settings

MAX_MICRO_OPS = 20_000_000


def compile_graph(graph: Graph, settings: Settings, gpu: Gpu) -> Program:
    sms = settings.sms or gpu.sms
    if sms > gpu.sms:
        raise InputError(f"sms is {sms}, but the {gpu.name} has {gpu.sms}")
    tile_bytes, reasons = choose_tiles(graph, settings, gpu)
    micro_graph = lower(graph, sms, tile_bytes, settings)
    if micro_graph.micro_ops > MAX_MICRO_OPS:
        raise InputError(
            f"the graph has {micro_graph.micro_ops:,} micro-ops, and the limit is {MAX_MICRO_OPS:,}; "
            "use a larger granularity"
        )
    program = encode(place(micro_graph, sms, settings.placement), settings, gpu.shared_bytes)
    verify(program)
    return replace(program, reasons=reasons)
