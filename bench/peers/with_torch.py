"""PyTorch, eager and under torch.compile."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from . import base, networks, torch_functions
from .base import Function, Shape
from .steps import STEPS

# The compiler has nothing to add to these: it would call the same kernel or copy as eager PyTorch, more slowly.
EAGER_ONLY = ("construct", "slice", "findall-bool", "mask", "sort", "scalar-reads", "copy-into", *base.TRANSFORMS)
EAGER_ONLY_GROUPS = ("upload", "download", "launch", "sync", "scatter", *base.linear_algebra(torch.linalg))
# A compiled call costs the host tens of microseconds more. On a small array, only these can win that back.
WORTH_IT_WHEN_SMALL = ("chain", "mapreduce", "cumsum-dim1", "findall-odd", "findfirst-odd", "heat", "kmeans", "monte")


def kmeans_round(points: Any, centres: Any) -> Any:
    labels = torch.addmm((centres * centres).sum(1), points, centres.T, alpha=-2).argmin(1)
    members = (labels[:, None] == torch.arange(base.CLUSTERS, device=points.device)).float()
    return members.T @ points / members.sum(0)[:, None]


def kmeans(points: Any, one_round: Function = kmeans_round) -> Any:
    centres = points[: base.CLUSTERS].clone()
    for _ in range(base.KMEANS_ROUNDS):
        centres = one_round(points, centres)
    return centres


def add_at(target: Any, positions: Any, values: Any) -> Any:
    return target.index_add_(0, positions, values)


def odd(a: Any) -> Any:
    return (a & 1).bool()


class AsNumPy:
    """The functions that steps.py uses, with NumPy's names and defaults."""

    amax, amin, clip, exp, log = torch.amax, torch.amin, torch.clip, torch.exp, torch.log
    roll, sqrt, stack, take_along_axis = torch.roll, torch.sqrt, torch.stack, torch.take_along_dim

    @staticmethod
    def std(a: Any, axis: int) -> Any:
        return a.std(axis, correction=0)

    @staticmethod
    def pad(a: Any, width: int, mode: str = "constant") -> Any:
        # PyTorch repeats the edges only of a batch of pictures.
        return torch.nn.functional.pad(a[None], (width,) * 4, "replicate" if mode == "edge" else mode)[0]


@cache
def compiled_step(name: str, mode: str) -> Function:
    """With `fullgraph`, a step that cannot be compiled whole fails, and is not timed in pieces."""
    return partial(torch.compile(STEPS[name], dynamic=False, fullgraph=True, mode=mode), AsNumPy)


class PyTorch(base.Peer):
    def __init__(self, on_gpu: bool) -> None:
        self.versions = {"PyTorch": torch.__version__}
        self.device = device = torch.device("cuda" if on_gpu else "cpu")
        self.stream = torch.cuda.current_stream() if on_gpu else torch.cpu.current_stream()
        self.synchronize = self.stream.synchronize if on_gpu else torch.cpu.synchronize

        def monte_carlo(shape: Shape) -> Any:
            final = base.SPOT * torch.exp(base.DRIFT + base.VOLATILITY * torch.randn(shape, device=device))
            return (final - base.STRIKE).clamp(min=0).mean() * base.DISCOUNT

        self.functions = base.COMMON | {
            "construct": lambda shape: torch.empty(shape, device=device),
            "fill": lambda a: a.fill_(3),
            "chain": lambda a, b: torch.exp(-(a * a + b * b) * 0.5) * a + b,
            "rand": lambda shape: torch.rand(shape, device=device),
            "randn": lambda shape: torch.randn(shape, device=device),
            "randint": lambda shape: torch.randint(base.HIGHEST + 1, shape, device=device),
            "rand-inplace": lambda a: a.uniform_(),
            "randn-inplace": lambda a: a.normal_(),
            "randint-inplace": lambda a: a.random_(0, base.HIGHEST + 1),
            "copy": lambda a: a.clone(),
            "copy-into": lambda a, b: b.copy_(a),
            **{name: lambda a, order=order: a.permute(order).contiguous() for name, order in base.ORDERS.items()},
            "softmax": lambda a: a.softmax(1),
            "findall-bool": lambda a: a.nonzero(),
            "findall-odd": lambda a: (a & 1).nonzero(),
            "findfirst-bool": lambda a: a.view(torch.uint8).argmax(),
            "sort": lambda a: a.sort().values,
            **dict.fromkeys(["upload", "upload-pinned"], lambda a, host: a.copy_(host)),
            **dict.fromkeys(["download", "download-pinned"], lambda a, host: host.copy_(a)),
            **{name: getattr(torch.fft, name) for name in base.TRANSFORMS},
            **base.linear_algebra(torch.linalg),
            **base.scatters("atomic", add_at, lambda target, at, weights: at.bincount(weights, len(target))),
            # The deterministic mode refuses bincount with weights.
            **base.scatters("ordered", add_at, lambda target, *rest: add_at(torch.zeros_like(target), *rest)),
            "kmeans": kmeans,
            "montecarlo": monte_carlo,
            "sync-stream": self.synchronize,
            "sync-device": torch.cuda.synchronize if on_gpu else torch.cpu.synchronize,
        }

    def begin(self, name: str, memory: str) -> None:
        ordered = name.endswith("-ordered")
        if ordered != torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(ordered)
            # That mode would also fill each new array, which is no part of the sum.
            torch.utils.deterministic.fill_uninitialized_memory = False

    def ways(self, name: str) -> list[Function]:
        return torch_functions.WAYS.get(name, [])

    def sparse(self, values: Any, columns: Any, offsets: Any, shape: Shape) -> Any:
        return torch.sparse_csr_tensor(offsets, columns, values, shape)

    def upload(self, array: Any) -> Any:
        return torch.tensor(array, device=self.device)

    def random(self, kind: str, shape: Shape) -> Any:
        if kind.startswith("float"):
            # Drawn in their own type: widened ones end in zeros, which take a card less power to multiply.
            precision = torch.float32 if kind == "floats" else getattr(torch, kind)
            return torch.rand(shape, dtype=precision, device=self.device).sub_(0.5)
        high, dtype = (2, torch.bool) if kind == "bools" else (base.INTEGERS, torch.int64)
        return torch.randint(high, shape, dtype=dtype, device=self.device)

    def to_numpy(self, array: Any) -> Any:
        return array.cpu().numpy().copy()

    def on_host(self, array: Any, pinned: bool) -> Any:
        return torch.empty(array.shape, pin_memory=pinned and self.device.type == "cuda").copy_(array)

    def clone(self, array: Any) -> Any:
        return array.clone()

    def wait(self, result: Any) -> None:
        self.synchronize()

    def release(self) -> None:
        torch.cuda.empty_cache()

    def networks(self, name: str) -> list[Callable[[], Any]]:
        return networks.make(name, lambda function, **_: function)

    def peak_bytes(self) -> int:
        return int(torch.cuda.max_memory_allocated())


class Compiled(PyTorch):
    """Each function is compiled for its very shape. The heat step of the graph rows is also in a CUDA graph."""

    def __init__(self, on_gpu: bool) -> None:
        super().__init__(on_gpu)
        build = partial(torch.compile, dynamic=False)
        # Dynamo cannot trace Tensor.random_, and the outputs of nonzero have no fixed size.
        self.functions["randint-inplace"] = lambda a: a.copy_(torch.randint_like(a, base.HIGHEST + 1))
        self.functions["findfirst-bool"] = lambda a: a.to(torch.uint8).argmax()
        compiled_odd, heat = build(odd), partial(base.heat, step=build(base.heat_step))
        self.functions = {
            name: build(function)
            for name, function in self.functions.items()
            if name not in EAGER_ONLY and not name.startswith(EAGER_ONLY_GROUPS)
        } | {
            "findall-odd": lambda a: compiled_odd(a).nonzero(),
            "heat": heat,
            "heat-graph": heat,
            "kmeans": partial(kmeans, one_round=build(kmeans_round)),
        }

    def attempts(self, name: str, shape: Shape, memory: str) -> bool:
        worth_it = math.prod(shape) > base.SMALL_ELEMENTS or name.startswith(WORTH_IT_WHEN_SMALL)
        return worth_it and super().attempts(name, shape, memory)

    def steps(self, name: str, captured: bool) -> list[Function]:
        return [compiled_step(name, mode) for mode in ["default"] + ["reduce-overhead"] * captured]

    def networks(self, name: str) -> list[Callable[[], Any]]:
        return networks.make(name, partial(torch.compile, dynamic=False))

    def function(self, name: str, arguments: list[Any]) -> Function:
        function = self.functions[name]
        if name != "heat-graph" or self.device.type != "cuda":
            return function
        function(*arguments)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            function(*arguments)

        def replay(u: Any, spare: Any) -> Any:
            graph.replay()
            return u

        return replay
