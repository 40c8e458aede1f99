"""Makes the arguments of a peer's function as groups/functions.lua does, and checks or times it."""

import math
import time
from functools import cache, partial
from typing import Any

import numpy as np

from .. import check
from ..process import Message
from . import timing
from .base import Function, Peer

# These are the same in groups/functions.lua.
MISSING_SHARE, GRID_DIAGONAL, DRAWS_PER_ROW, SKEW = 0.1, 4.004, 8, 4
# Of several ways to call a function, one that takes this many times as long as the best so far is not timed further.
HOPELESS = 2


@cache
def compressed_rows(kind: str, count: int) -> tuple[Any, Any, Any]:
    """The values, the columns and the offsets of a sparse matrix."""
    generator = np.random.default_rng()
    if kind == "grid":
        side, rows = math.isqrt(count), np.arange(count)[:, None]
        columns = rows + np.array([-side, -1, 0, 1, side])
        is_kept = (columns >= 0) & (columns < count) & (abs(columns % side - rows % side) <= 1)
        positions, values = (rows * count + columns)[is_kept], np.where(columns == rows, GRID_DIAGONAL, -1)[is_kept]
    else:
        rows = (generator.random(DRAWS_PER_ROW * count) ** SKEW * count).astype(int)
        positions = np.sort(rows * count + generator.integers(count, size=len(rows)))
        positions = positions[np.diff(positions, prepend=-1) > 0]
        values = generator.random(len(positions))
    offsets = np.searchsorted(positions, np.arange(count + 1) * count)
    return values, (positions % count).astype(np.int32), offsets.astype(np.int32)


def make_argument(peer: Peer, described: Message) -> Any:
    shape, low, high = tuple(map(int, described["shape"])), described.get("low", 0), described.get("high", 1)
    dtype = np.dtype(described.get("dtype", "float32"))
    if "sparse" in described:
        values, columns, offsets = compressed_rows(described["sparse"], shape[0])
        return peer.sparse(peer.upload(values.astype(dtype)), peer.upload(columns), peer.upload(offsets), shape)
    if "indices" in described:
        return peer.upload(np.random.default_rng().integers(described["indices"], size=shape))
    if described.get("ascending"):
        return peer.upload(np.linspace(0, 1, shape[0], dtype=dtype))
    array = peer.random("floats", shape) * peer.upload(np.array([high - low], dtype)) + (high + low) / 2
    if described.get("dominant"):
        return array + peer.upload(np.eye(shape[0], dtype=dtype)) * shape[0]
    return array + 0 * (array - MISSING_SHARE) ** 0.5 if described.get("missing") else array


def on_host(peer: Peer, described: Message, argument: Any) -> Any:
    if "sparse" not in described:
        return peer.to_numpy(argument)
    count = int(described["shape"][0])
    values, columns, offsets = compressed_rows(described["sparse"], count)
    dense = np.zeros((count, count))
    dense[np.repeat(np.arange(count), np.diff(offsets)), columns] = values
    return dense


def sample(peer: Peer, function: Function, arguments: list[Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        peer.wait(function(*arguments))
    return (time.perf_counter() - start) / calls


def check_way(peer: Peer, name: str, function: Function, described: list[Message]) -> None:
    arguments = [make_argument(peer, each) for each in described]
    before = [on_host(peer, *pair) for pair in zip(described, arguments, strict=True)]
    check.check_function(name, before, [peer.to_numpy(each) for each in check.as_tuple(function(*arguments))])


def answer(peer: Peer, request: Message) -> Message:
    name, best = request["call"], math.inf
    peer.begin(name, "device")
    for function in peer.ways(name):
        if request["action"] != "time":
            check_way(peer, name, function, request["small"])
        timed = partial(sample, peer, function, [make_argument(peer, each) for each in request["large"]])
        if request["action"] != "time":
            timed(1)
        elif best == math.inf or min(timed(1), timed(1)) * 1e6 < HOPELESS * best:
            best = min(best, timing.typical(timed, may_be_lengthy=True))
    return {"us": best} if best < math.inf else {}
