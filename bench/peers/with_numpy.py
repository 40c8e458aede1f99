"""NumPy: the peer of the CPU back end, and the judge of the other peers' results."""

from typing import Any

import numpy as np

from . import base, files
from .base import Function, Shape


def numpy_functions(xp: Any, generator: Any) -> dict[str, Function]:
    """What NumPy and CuPy spell alike."""

    def fill(a: Any) -> Any:
        a.fill(3)
        return a

    def copy_into(a: Any, b: Any) -> Any:
        xp.copyto(b, a)
        return b

    def softmax(a: Any) -> Any:
        powers = xp.exp(a - a.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def kmeans(points: Any) -> Any:
        centres = points[: base.CLUSTERS]
        for _ in range(base.KMEANS_ROUNDS):
            labels = ((centres * centres).sum(1) - 2 * (points @ centres.T)).argmin(1)
            members = (labels[:, None] == xp.arange(base.CLUSTERS)).astype(xp.float32)
            centres = members.T @ points / xp.bincount(labels, minlength=base.CLUSTERS)[:, None].astype(xp.float32)
        return centres

    def monte_carlo(shape: Shape) -> Any:
        final = base.SPOT * xp.exp(base.DRIFT + base.VOLATILITY * generator.standard_normal(shape, dtype=xp.float32))
        return xp.maximum(final - base.STRIKE, 0).mean() * base.DISCOUNT

    def add_at(target: Any, positions: Any, values: Any) -> Any:
        xp.add.at(target, positions, values)
        return target

    def bincount(target: Any, positions: Any, weights: Any) -> Any:
        return xp.bincount(positions, weights, len(target))

    return base.COMMON | {
        "construct": lambda shape: xp.empty(shape, dtype=xp.float32),
        "fill": fill,
        # Given an axis, CuPy takes a slower way.
        "cumsum": lambda a: a.cumsum(),
        "chain": lambda a, b: xp.exp(-(a * a + b * b) * 0.5) * a + b,
        "copy": lambda a: a.copy(),
        "copy-into": copy_into,
        **{name: lambda a, order=order: a.transpose(order).copy() for name, order in base.ORDERS.items()},
        "softmax": softmax,
        "findall-bool": lambda a: a.nonzero()[0],
        "findall-odd": lambda a: (a & 1).nonzero()[0],
        "sort": xp.sort,
        **{name: getattr(xp.fft, name) for name in base.TRANSFORMS},
        # CuPy has no deterministic mode.
        **base.scatters("atomic", add_at, bincount),
        **(base.scatters("ordered", add_at, bincount) if xp is np else {}),
        "kmeans": kmeans,
        "montecarlo": monte_carlo,
    }


class NumPy(base.Peer):
    def __init__(self, on_gpu: bool) -> None:
        self.versions = {"NumPy": np.__version__}
        self.generator = np.random.default_rng()
        self.functions = numpy_functions(np, self.generator) | base.linear_algebra(np.linalg) | files.FUNCTIONS

    def random(self, kind: str, shape: Shape) -> Any:
        if kind == "structs" or kind in base.FILE_FORMATS:
            return files.argument(kind, shape)
        if kind in base.CSV_SPELLINGS:
            return files.csv_file(kind, shape)
        assert kind == "floats", "the rows on one core take nothing else"
        return self.generator.random(shape, dtype=np.float32) - 0.5

    def to_numpy(self, array: Any) -> Any:
        return np.array(array)
