"""Times a peer's row by the rules of harness.lua, and checks its result if that is small."""

import math
import statistics
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from . import base
from .base import Peer, Shape
from .with_numpy import NumPy

SAMPLE_SECONDS = 0.004
ROUNDS, FEWEST_ROUNDS, SECONDS = 7, 3, 0.1
WARM_UP = 0.012
BATCH = 200
# A row that is this slow is far from the fastest, or is a copy of a gigabyte: the better of two calls will do.
SLOW_SECONDS = 0.05
# For a row that is this slow, a single call will do.
LENGTHY_SECONDS = 1

MOMENTS = {"rand": (0.5, 1 / 12), "randn": (0, 1), "randint": (base.HIGHEST / 2, base.HIGHEST**2 / 12)}


@cache
def host_buffer(peer: Peer, shape: Shape, pinned: bool) -> Any:
    """Kept, since a gigabyte of new pages takes longer than the copies do."""
    return peer.on_host(peer.random("floats", shape), pinned)


def scatter_arguments(peer: Peer, case: str, shape: Shape) -> list[Any]:
    """A target, positions and values, as groups/scatter.lua makes them."""
    count, row = shape[0], shape[1:] if shape[1] > 1 else ()
    extent = base.SCATTER_EXTENTS[case](count)
    positions = peer.random("integers", (count,)) % (1 if case == "same" else extent)
    if case == "rows":
        positions = positions >> peer.random("integers", (count,)) % 16
    return [peer.random("floats", (extent, *row)), positions, peer.random("floats", (count, *row))]


def make_arguments(peer: Peer, name: str, matrix: Shape) -> list[Any]:
    operation = base.OPERATIONS[name]
    shape = base.reshaped(matrix[0], matrix[1], operation.rank)
    arguments: list[Any] = []
    for kind in operation.inputs.split():
        if kind == "shape":
            arguments.append(shape)
        elif kind == "scatter":
            arguments += scatter_arguments(peer, name.split("-")[1], shape)
        elif kind == "same":
            arguments.append(peer.clone(arguments[0]))
        elif kind == "definite":
            a, diagonal = peer.random("floats", shape), list(range(shape[0]))
            arguments.append(a + a.T)
            arguments[-1][diagonal, diagonal] += 2 * math.sqrt(shape[0])
        elif kind == "complex":
            arguments.append(peer.random("floats", shape) * (1 + 2j))
        elif kind == "spectrum":
            arguments.append(peer.functions["rfftn"](peer.random("floats", shape)))
        elif kind in ("pageable", "pinned"):
            arguments.append(host_buffer(peer, shape, kind == "pinned"))
        else:
            arguments.append(peer.random(kind, shape))
    return arguments


def sampler(peer: Peer, name: str, arguments: list[Any]) -> Callable[[int], float]:
    """Gives a function that makes some calls, and gives the seconds for one."""
    function, wait, kind = peer.function(name, arguments), peer.wait, base.OPERATIONS[name].wait

    def sample(calls: int) -> float:
        start = time.perf_counter()
        if kind == "sync":
            for _ in range(calls):
                wait(function(*arguments))
        elif kind == "item":
            for _ in range(calls):
                function(*arguments).item()
        else:
            for _ in range(calls):
                result = function(*arguments)
        seconds = time.perf_counter() - start
        if kind == "batch":
            wait(result)
        return seconds / calls

    return sample


def typical(
    sample: Callable[[int], float], in_batches: bool = False, may_be_lengthy: bool = False, rounds: int = ROUNDS
) -> float:
    """The microseconds for one call."""
    first = sample(1)
    if first > LENGTHY_SECONDS and may_be_lengthy:
        return 1e6 * first
    if first > SLOW_SECONDS and (second := sample(1)) > SLOW_SECONDS:
        return 1e6 * min(first, second)
    calls, began = BATCH if in_batches else 1, time.perf_counter()
    while time.perf_counter() - began < WARM_UP:
        seconds = sample(calls)
        calls = BATCH if in_batches else math.ceil(SAMPLE_SECONDS / seconds)
    samples: list[float] = []
    deadline = time.perf_counter() + SECONDS
    while len(samples) < FEWEST_ROUNDS or (len(samples) < rounds and time.perf_counter() < deadline):
        samples.append(sample(calls))
    return 1e6 * statistics.median(samples)


def measure(peer: Peer, name: str, arguments: list[Any]) -> float:
    return typical(sampler(peer, name, arguments), base.OPERATIONS[name].wait == "batch", name == "svd")


def run_once(peer: Peer, name: str, arguments: list[Any]) -> None:
    """Raises if the result differs from NumPy's, or if random numbers lack their mean and variance."""
    if "-structs-" in name or "-csv-" in name:  # Only NumPy has these rows, so there is nothing to compare them with.
        return
    count = max((math.prod(getattr(each, "shape", each)) for each in arguments), default=0)
    if (count > base.SMALL_ELEMENTS and name != "montecarlo") or name in ("construct", "launch") or not arguments:
        sampler(peer, name, arguments)(1)
        return

    def fetch(value: Any) -> Any:
        return value if isinstance(value, tuple | float) else peer.to_numpy(value)

    function = peer.function(name, arguments)
    before = [fetch(argument) for argument in arguments]
    got, family = np.ravel(fetch(function(*arguments))), name.split("-")[0]
    got = got.astype(np.result_type(got, float))
    if name == "montecarlo":
        right = abs(got[0] - base.PRICE) < 6 * base.PRICE_SPREAD / math.sqrt(count)
    elif family in MOMENTS:
        mean, variance = MOMENTS[family]
        right = max(abs(got.mean() - mean) / math.sqrt(variance), abs(got.var() / variance - 1)) < 10 / math.sqrt(count)
    else:
        copied = {"upload": 1, "download": 0}.get(family)
        expected = np.ravel(NumPy(False).functions[name](*before) if copied is None else before[copied])
        # Libraries add in different orders, and NumPy's running sum in float32 is the least exact.
        bound = 0 if expected.dtype.kind == "i" else 1e-3 * abs(expected).max() + 1e-3 * (family == "sum")
        right = got.shape == expected.shape and abs(got - expected).max() <= bound
    if not right:
        raise ValueError("wrong result")
