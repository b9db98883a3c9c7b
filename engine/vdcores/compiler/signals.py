"""Turning the dependencies inside a task into the flags and warps that its instructions carry."""

from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from vdcores.compiler.isa import ADDRESS_UNIT, MAX_PIECE_LOADS, POLLS, Flag, Stream, poll_strips, poll_trips
from vdcores.compiler.micrograph import MicroGraph
from vdcores.graph.tensor import Array
from vdcores.ops.base import COMPUTE_WARPS

_WARP_BYTES = 32 * 16  # what one warp takes in with one load a lane
_TRIP_LOADS = 16  # a round trip takes about as long as this many more loads in it


def with_syncs(graph: MicroGraph) -> Array:
    """The graph's instructions, with SYNC on each that reads a result which no earlier SYNC covers.

    A small op that needs none starts from the middle warp, and so runs beside the one before.
    """
    code = graph.instructions.copy()
    computes = graph.runs["stream"] == Stream.COMPUTE
    producer, consumer = graph.edges["producer"], graph.edges["consumer"]
    inner = computes[producer] & computes[consumer] & (producer != consumer)
    latest = np.full(len(code), -1)
    np.maximum.at(latest, consumer[inner], producer[inner])
    synced = 0
    for run in np.flatnonzero(latest >= 0).tolist():
        if latest[run] >= synced:
            code["flags"][run] |= Flag.SYNC.value
            synced = run
    follows = computes[1:] & computes[:-1] & (np.diff(graph.runs["task"]) == 0)
    beside = follows & (code["flags"][1:] & Flag.SYNC.value == 0) & (code["tile_bytes"][1:] == 0)
    code["first_warp"][1:][beside & (code["rows"][1:] == 1)] = COMPUTE_WARPS // 2
    return code


def assign_warps(code: Array, graph: MicroGraph) -> None:
    """Gives the loads of a task different warps, so that their round trips overlap."""
    loads = np.flatnonzero(graph.runs["stream"] == Stream.OPERANDS)
    if not len(loads):
        return
    tagged_bytes = (code["bytes"].astype(int) * code["rows"] * np.isin(code["opcode"], POLLS))[loads]
    bounds, sizes = (
        np.flatnonzero(np.diff(graph.runs["task"][loads], prepend=-1, append=-1)),
        tagged_bytes.tolist(),
    )
    total = graph.symbols.operand_warps
    shares = np.array(
        [share for a, b in pairwise(bounds.tolist()) for share in _share_warps(tuple(sizes[a:b]), total)]
    )
    code["first_warp"][loads], code["warps"][loads], code["releases"][loads] = shares.T

    tagged = loads[tagged_bytes > 0]
    code[tagged] = _cut_into_pieces(code[tagged])


def _cut_into_pieces(polls: Array) -> Array:
    """Along the rows or down them, whichever takes fewer round trips and loads."""
    aligned = (polls["bytes"] % 16 == 0) & (polls["offset"] % (16 // ADDRESS_UNIT) == 0)
    polls["flags"][~aligned] |= Flag.NARROW.value
    strips, rows, warps = poll_strips(polls), polls["rows"].astype(int), polls["warps"].astype(int)
    along, down = polls, polls.copy()
    down["flags"] |= Flag.DOWN.value
    for way, length, lines in (along, strips, rows), (down, rows, strips):
        trips = -(-lines * -(-length // MAX_PIECE_LOADS) // warps)
        way["in_flight"] = -(-length // (trips * warps // lines))  # as short as that many trips allow
    along_cost, down_cost = (poll_trips(way) * (_TRIP_LOADS + way["in_flight"]) for way in (along, down))
    along[down_cost < along_cost] = down[down_cost < along_cost]
    return along


@lru_cache(maxsize=4096)
def _share_warps(sizes: tuple[int, ...], total: int) -> list[tuple[int, int, int]]:
    """(first warp, warps, releases) for loads of these sizes. A bulk load needs one warp, and has size 0."""
    warps = [1] * len(sizes)
    for _ in range(total - len(sizes)):
        busiest = max(range(len(sizes)), key=lambda load: sizes[load] / warps[load])
        warps[busiest] += sizes[busiest] > warps[busiest] * _WARP_BYTES
    firsts = [before % total for before in accumulate(warps[:-1], initial=0)]
    last = dict.fromkeys(range(total), 0)
    for load, first in enumerate(firsts):
        last |= dict.fromkeys(range(first, first + warps[load]), load)
    releases = [sum(1 << warp for warp in last if last[warp] == load) for load in range(len(sizes))]
    return list(zip(firsts, warps, releases, strict=True))
