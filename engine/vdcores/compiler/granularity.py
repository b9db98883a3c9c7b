"""A tile size for each operator: the user's, or the one that the cost model of `estimate.py` prefers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vdcores.compiler.estimate import StepModel, cut_ns
from vdcores.errors import InputError
from vdcores.gpus import Gpu
from vdcores.graph.graph import Graph
from vdcores.graph.micro_ops import MicroOpGraph
from vdcores.graph.tensor import Array
from vdcores.settings import Settings
from vdcores.validation import suggestion

TILE_BYTES = 16 * 1024  # where `auto` starts: one pass of the compute warps over a tile of weights
_CANDIDATES = (4 * 1024, 8 * 1024, TILE_BYTES, 32 * 1024, 64 * 1024)
_MARGINAL = 0.005  # of the step: a smaller gain is within what the model can tell
_MARGINAL_ALONE = 0.03  # of one operator's own time
_MOST_RETILED = 24  # operators tried one by one, longest first


@dataclass(frozen=True)
class Tiles:
    sizes: dict[str, int]  # by operator
    reasons: dict[str, str]  # by setting, for those that were left to `auto`


def choose_tiles(graph: Graph | MicroOpGraph, sms: int, settings: Settings, gpu: Gpu) -> Tiles:
    names = [node.name for node in graph.nodes] if isinstance(graph, Graph) else graph.labels[0]
    sizes = dict.fromkeys(names, settings.granularity or TILE_BYTES)
    for name in settings.operator_granularity.keys() - sizes:
        raise InputError(f"granularity.{name}: the graph has no operator '{name}'; {suggestion(name, sizes)}")
    tiles = Tiles(sizes | settings.operator_granularity, {})
    if settings.granularity is not None:
        return tiles
    limit = min(settings.in_flight or _CANDIDATES[-1], (settings.buffer or gpu.shared_bytes) // 2)
    candidates = [size for size in _CANDIDATES if size <= limit] or [2048]
    start = min(TILE_BYTES, candidates[-1])
    tiles.sizes.update(dict.fromkeys(sizes.keys() - settings.operator_granularity.keys(), start))
    if isinstance(graph, Graph):
        model = StepModel(graph, sms, settings, gpu)
        _retile(tiles, [name for name in model.streamed if name not in settings.operator_granularity], candidates, model)
        names, moved = list(model.cut), np.array(list(model.cut.values()))
    else:
        moved = np.zeros(len(names))
        np.maximum.at(moved, graph.labels[1], graph.nodes["bytes"])
    _size_alone(tiles, zip(names, moved, strict=True), candidates, sms, settings, gpu)
    return tiles


def _retile(tiles: Tiles, free: list[str], candidates: list[int], model: StepModel) -> None:
    """All operators together first, since slots are as large as the largest tile; then one by one."""
    best_ns = model.step_ns(tiles.sizes)
    for name in free:
        tiles.reasons[f"granularity.{name}"] = f"no other size shortens the step by {_MARGINAL:.1%}"
    for together in free, *([name] for name in free[:_MOST_RETILED]):
        step_ns, size = min((model.step_ns(tiles.sizes | dict.fromkeys(together, s)), s) for s in candidates)
        if step_ns < best_ns * (1 - _MARGINAL):
            who = "all streamed operators" if len(together) > 1 else "it"
            why = _why(size, tiles.sizes[together[0]])
            reason = f"{why}: an estimated {1 - step_ns / best_ns:.1%} off the step for {who}"
            tiles.sizes.update(dict.fromkeys(together, size))
            tiles.reasons.update((f"granularity.{name}", reason) for name in together)
            best_ns = step_ns


def _size_alone(
    tiles: Tiles, moved: Iterable[tuple[str, Array]], candidates: list[int], sms: int, settings: Settings, gpu: Gpu
) -> None:
    """Operators whose tiles are tasks of their own, and share no ring with the others."""
    for name, size in moved:
        if size > candidates[0] and name not in settings.operator_granularity:
            times = {tile: cut_ns(float(size), tile, sms, gpu) for tile in candidates}
            before, best = tiles.sizes[name], min(times, key=times.__getitem__)
            if (gain := 1 - times[best] / times[before]) > _MARGINAL_ALONE:
                tiles.sizes[name] = best
                tiles.reasons[f"granularity.{name}"] = f"{_why(best, before)}: an estimated {gain:.0%} off its time"


def _why(size: int, before: int) -> str:
    if size > before:
        return "fewer tiles leave less dispatch on the critical path"
    return "smaller tiles spread the work and let it start sooner"
