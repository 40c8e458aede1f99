"""What the peers share: each operation's inputs and waits, and what a peer must supply."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Shape = tuple[int, ...]
Function = Callable[..., Any]

SMALL_ELEMENTS = 2**20

# These are the same in operations/ and groups/.
HIGHEST = 2**52 - 1
INTEGERS = 2**31
READS = 10
HEAT_STEPS, HEAT_RATE = 20, 0.2
CLUSTERS, KMEANS_ROUNDS = 12, 5
SPOT, STRIKE, INTEREST, VOLATILITY = 100, 100, 0.05, 0.2
DRIFT, DISCOUNT, PRICE, PRICE_SPREAD = INTEREST - VOLATILITY**2 / 2, math.exp(-INTEREST), 10.450584, 14.72
FILE_FORMATS = ("npy", "npz")
CSV_SPELLINGS = {"csv-short": "%.6f", "csv-long": "%.18e"}
TRANSFORMS = ("fftn", "ifftn", "rfftn", "irfftn")
# The extent of the target, for a number of indices.
SCATTER_EXTENTS: dict[str, Callable[[int], int]] = {
    "flat": lambda count: count // 16,
    "rows": lambda count: count * 3 // 2,
    "same": lambda count: count,
    "bincount": lambda count: 256,
}
NETWORK_PEERS = {
    **dict.fromkeys(["decode-graph", "train", "train-default", "classifier-captured"], ("torch", "torch.compile")),
    **dict.fromkeys(["decode", "resnet", "resnet-tf32"], ("torch",)),
    "classifier": ("torch", "torch.compile", "jax"),
}
ORDERS = {"permute-2d": (1, 0), "permute-3d": (2, 1, 0), "permute-4d": (1, 0, 3, 2)}


@dataclass(frozen=True)
class Operation:
    """`inputs` names the arguments. After the call comes a sync, a read of the one value, or nothing.

    With "batch" only the host's time counts: a batch of calls is queued, and the wait for it is not timed.
    """

    inputs: str
    wait: Literal["sync", "item", "none", "batch"] = "sync"
    rank: int = 2


OPERATIONS = {
    "construct": Operation("shape", "none"),
    "slice": Operation("floats", "none"),
    **dict.fromkeys(["rand", "randn", "randint"], Operation("shape")),
    **dict.fromkeys(["fill", "rand-inplace", "randn-inplace", "copy", "softmax", "findmin-dim2"], Operation("floats")),
    **dict.fromkeys(["cumsum-dim1", "cumsum-dim2", "sum-dim1", "sum-dim2"], Operation("floats")),
    **dict.fromkeys(["add", "chain", "copy-into", "mapreduce-dim1", "mapreduce-dim2"], Operation("floats floats")),
    **dict.fromkeys(["cumsum", "sort"], Operation("floats", rank=1)),
    **{name: Operation("floats", rank=len(order)) for name, order in ORDERS.items()},
    "randint-inplace": Operation("integers"),
    "sum": Operation("floats", "item"),
    "mapreduce": Operation("floats floats", "item"),
    "findmin": Operation("floats", "item", rank=1),
    "findall-bool": Operation("bools", rank=1),
    "findall-odd": Operation("integers", rank=1),
    "findfirst-bool": Operation("bools", "item", rank=1),
    "findfirst-odd": Operation("integers", "item", rank=1),
    "mask": Operation("floats bools", rank=1),
    "scalar-reads": Operation("floats", "none", rank=1),
    **dict.fromkeys(["upload", "download"], Operation("floats pageable")),
    **dict.fromkeys(["upload-pinned", "download-pinned"], Operation("floats pinned")),
    **dict.fromkeys(["heat", "heat-graph"], Operation("floats same")),
    "kmeans": Operation("floats"),
    **dict.fromkeys(["fftn", "ifftn"], Operation("complex")),
    "rfftn": Operation("floats"),
    "irfftn": Operation("spectrum"),
    "matmul": Operation("floats floats"),
    **{f"matmul-{dtype}": Operation(f"{dtype} {dtype}") for dtype in ("float16", "float64")},
    "solve": Operation("definite floats"),
    **dict.fromkeys(["inv", "cholesky", "eigh"], Operation("definite")),
    **dict.fromkeys(["qr", "svd"], Operation("floats")),
    **{f"scatter-{case}-{mode}": Operation("scatter") for case in SCATTER_EXTENTS for mode in ("ordered", "atomic")},
    "montecarlo": Operation("shape", "item", rank=1),
    **{f"save-structs-{form}": Operation("structs", "none", rank=1) for form in FILE_FORMATS},
    **{f"load-structs-{form}": Operation(form, "none", rank=1) for form in FILE_FORMATS},
    **{f"load-{kind}": Operation(kind, "none") for kind in CSV_SPELLINGS},
    "launch": Operation("floats", "batch", rank=1),
    "launch-add": Operation("floats floats", "batch"),
    **dict.fromkeys(["sync-stream", "sync-device"], Operation("", "none")),
}


def split(n: int) -> Shape:
    factor = max(f for f in range(1, math.isqrt(n) + 1) if n % f == 0)
    return factor, n // factor


def reshaped(rows: int, columns: int, rank: int) -> Shape:
    shapes = [(rows * columns,), (rows, columns), (*split(rows), columns), (*split(rows), *split(columns))]
    return shapes[rank - 1]


def heated(u: Any) -> Any:
    """The inside of the field after one step."""
    centre = u[1:-1, 1:-1]
    return centre + HEAT_RATE * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * centre)


def heat_step(u: Any, into: Any) -> None:
    into[1:-1, 1:-1] = heated(u)


def heat(u: Any, spare: Any, step: Function = heat_step) -> Any:
    for _ in range(HEAT_STEPS // 2):
        step(u, spare)
        step(spare, u)
    return u


def linear_algebra(linalg: Any) -> dict[str, Function]:
    """Of several results, each gives the one that is the same in every library."""
    return {
        **dict.fromkeys(["matmul", "matmul-float16", "matmul-float64"], lambda a, b: a @ b),
        **{name: getattr(linalg, name) for name in ("solve", "inv", "cholesky")},
        "qr": lambda a: linalg.qr(a)[1],
        "eigh": lambda a: linalg.eigh(a)[0],
        "svd": lambda a: linalg.svd(a)[1],
    }


def scatters(mode: str, add_at: Function, bincount: Function) -> dict[str, Function]:
    """Each takes a target, positions and values. `bincount` takes only its length from the target."""
    return {f"scatter-{case}-{mode}": bincount if case == "bincount" else add_at for case in SCATTER_EXTENTS}


# What every library spells alike.
COMMON: dict[str, Function] = {
    "slice": lambda a: a[10:50, 1:20],
    "add": lambda a, b: a + b,
    "launch-add": lambda a, b: a + b,
    "cumsum": lambda a: a.cumsum(0),
    "cumsum-dim1": lambda a: a.cumsum(0),
    "cumsum-dim2": lambda a: a.cumsum(1),
    "sum": lambda a: a.sum(),
    "sum-dim1": lambda a: a.sum(0),
    "sum-dim2": lambda a: a.sum(1),
    "mapreduce": lambda a, b: ((a - b) ** 2).sum(),
    "mapreduce-dim1": lambda a, b: ((a - b) ** 2).sum(0),
    "mapreduce-dim2": lambda a, b: ((a - b) ** 2).sum(1),
    # Perigee's rows find the value as well as the position.
    "findmin": lambda a: a.argmin(),
    "findmin-dim2": lambda a: a.argmin(1),
    "findfirst-bool": lambda a: a.argmax(),
    "findfirst-odd": lambda a: (a & 1).argmax(),
    "mask": lambda a, mask: a[mask],
    "scalar-reads": lambda a: sum(a[i].item() for i in range(READS)),
    "heat": heat,
    "heat-graph": heat,
}


class Peer(ABC):
    """A library. An operation that is not among its `functions` is one that it has no way to do."""

    versions: dict[str, str]
    functions: dict[str, Function]
    memories: tuple[str, ...] = ("device",)

    def attempts(self, name: str, shape: Shape, memory: str) -> bool:
        return name in self.functions and memory in self.memories

    def begin(self, name: str, memory: str) -> None:  # noqa: B027
        """Precedes the making of a row's inputs."""

    def function(self, name: str, arguments: list[Any]) -> Function:
        return self.functions[name]

    def steps(self, name: str, captured: bool) -> list[Function]:
        """One of steps.py, compiled, and if `captured` perhaps with CUDA graphs too. Only compilers run those."""
        raise NotImplementedError

    def ways(self, name: str) -> list[Function]:
        """The ways to call one of functions.py, of which the fastest counts."""
        raise NotImplementedError

    def sparse(self, values: Any, columns: Any, offsets: Any, shape: Shape) -> Any:
        """A matrix in compressed sparse rows."""
        raise NotImplementedError

    def networks(self, name: str) -> list[Callable[[], Any]]:
        """The ways to make one call of a row of groups/networks.lua, of which the fastest counts."""
        raise NotImplementedError

    def peak_bytes(self) -> int | None:
        return None

    def upload(self, array: Any) -> Any:
        """A copy of a NumPy array."""
        raise NotImplementedError

    @abstractmethod
    def random(self, kind: str, shape: Shape) -> Any:
        """Floats about zero, bools or integers, as inputs.lua makes them."""

    @abstractmethod
    def to_numpy(self, array: Any) -> Any:
        """A copy on the host."""

    def on_host(self, array: Any, pinned: bool) -> Any:
        return self.to_numpy(array)

    def clone(self, array: Any) -> Any:
        return array.copy()

    def wait(self, result: Any) -> None:  # noqa: B027
        """Waits for the device."""

    def release(self) -> None:  # noqa: B027
        """Gives pooled memory back, for the other processes."""
