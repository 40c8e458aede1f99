"""Compares the results of a whole step or a function, Perigee's or a peer's, with those of NumPy in float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .peers.base import Function
from .peers.functions import REFERENCES, SUMMARIES
from .peers.steps import STEPS
from .process import Message

# As a share of a result's largest magnitude. It allows for a sum of thousands of float32 terms in any order.
TOLERANCE = 1e-4
# How far from a seam between two bands a stencil of a stencil can notice it.
MARGIN = 4


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def widened(arrays: Sequence[Any]) -> list[Any]:
    return [a.astype(np.float64) if a.dtype.kind == "f" else a for a in arrays]


def from_zero(array: Any) -> Any:
    """Perigee's indices count from 1."""
    return array - 1 if array.dtype.kind == "i" else array


def reference(step: str, arguments: Sequence[Any]) -> tuple[Any, ...]:
    return as_tuple(STEPS[step](np, *widened(arguments)))


def compare(results: Sequence[Any], expected: Sequence[Any], axis: int = 0, seams: Sequence[int] = ()) -> None:
    """Raises a ValueError if they differ anywhere but beside the seams."""
    if len(results) != len(expected):
        raise ValueError(f"wrong result: got {len(results)} arrays for NumPy's {len(expected)}")
    beside = [seam + offset for seam in seams for offset in range(-MARGIN, MARGIN)]
    for number, (got, wanted) in enumerate(zip(results, expected, strict=True), 1):
        if got.shape != wanted.shape or got.dtype != np.float32:
            raise ValueError(f"wrong result {number}: got {got.dtype} {got.shape} for float32 {wanted.shape}")
        if beside:
            got, wanted = np.delete(got, beside, axis), np.delete(wanted, beside, axis)
        error, bound = np.abs(got - wanted).max(), TOLERANCE * np.abs(wanted).max()
        # Written so that a NaN fails.
        if not error <= bound:
            raise ValueError(f"wrong result {number}: it is {error:.3g} from NumPy's, and {bound:.3g} is allowed")


def check_function(name: str, arguments: Sequence[Any], results: Sequence[Any]) -> None:
    arguments = widened(arguments)
    summary: Function = SUMMARIES.get(name, lambda _, *results: results)
    expected = summary(arguments, *as_tuple(REFERENCES[name](*arguments)))
    got = [np.asarray(each, np.float32) for each in summary(arguments, *results)]
    compare(got, [np.asarray(each, np.float64) for each in expected])


def check_evidence(described: Message, evidence: Message) -> None:
    """Judges the files that steps/evidence.lua or groups/functions.lua saved."""
    if "call" in described:
        loaded = ([from_zero(np.load(path)) for path in evidence[key]] for key in ("arguments", "results"))
        check_function(described["call"], *loaded)
        return
    axis = evidence.get("axis", 0)

    def joined(paths: list[str]) -> Any:
        return np.concatenate([np.load(path) for path in paths], axis) if len(paths) > 1 else np.load(paths[0])

    arguments = [from_zero(joined(paths)) for paths in evidence["arguments"]]
    widths = [np.load(path, mmap_mode="r").shape[axis] for path in evidence["results"][0][:-1]]
    results = [joined(paths) for paths in evidence["results"]]
    compare(results, reference(described["step"], arguments), axis, np.cumsum(widths).tolist())
