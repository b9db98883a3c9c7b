"""A tile size for each operator."""

from vdcores.compiler.shared_memory import TILE_BYTES
from vdcores.errors import InputError
from vdcores.gpus import Gpu
from vdcores.graph.graph import Graph
from vdcores.settings import Settings
from vdcores.validation import suggestion


def choose_tiles(graph: Graph, settings: Settings, gpu: Gpu) -> tuple[dict[str, int], dict[str, str]]:
    """The sizes, and the reasons for those that were left to `auto`."""
    sizes = {node.name: settings.granularity or TILE_BYTES for node in graph.nodes}
    for name in settings.operator_granularity.keys() - sizes:
        raise InputError(f"granularity.{name}: the graph has no operator '{name}'; {suggestion(name, sizes)}")
    return sizes | settings.operator_granularity, {}
