"""The functions of ../functions/, as NumPy spells them, and what is compared of their results."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .base import Function

# These are the same in ../functions/.
QUARTILES, UNRAVELLED, WINDOW, CLOSE_ENOUGH, CG_TOLERANCE = (0.25, 0.5, 0.75), (60, 70, 80), 16, 0.25, 1e-6
CHAIN, HEADS, PAIRED = "ij,jk,kl->il", "bqhd,bkhd->bhqk", ((0, 2), (1, 0))
CONVOLUTIONS = ("convolve-short", "convolve-long", "convolve-2d", "convolve-3d")


def resized(name: str, a: Any) -> tuple[int, int]:
    side = len(a) * 3 // 8 if name == "resize-down" else 2 * len(a)
    return side, side


def fast_length(least: int) -> int:
    """The least length from this one on that has no prime factor above 5."""
    odd = (3**threes * 5**fives for threes in range(18) for fives in range(12))
    return min(int(each) << (-(-least // int(each)) - 1).bit_length() for each in odd)


def spelled_alike(xp: Any) -> dict[str, Function]:
    """In NumPy, CuPy and JAX."""
    names = "dot outer kron cross trace diag tril diff interp isin median nansum nan_to_num cov corrcoef"
    return {name.replace("_", "-"): getattr(xp, name) for name in names.split()} | {
        "tensordot": lambda a, b: xp.tensordot(a, b, PAIRED),
        "einsum-chain": lambda *operands: xp.einsum(CHAIN, *operands, optimize="optimal"),
        "einsum-heads": lambda q, k: xp.einsum(HEADS, q, k, optimize="optimal"),
        "repeat-each": lambda a: xp.repeat(a, 4),
        "gradient": lambda a: tuple(xp.gradient(a)),
        "isclose": lambda a, b: xp.isclose(a, b, atol=CLOSE_ENOUGH),
        "unravel-index": lambda at: xp.unravel_index(at, UNRAVELLED),
        "index-arrays": lambda a, i, j: a[i, j],
        "median-rows": lambda a: xp.median(a, 1),
        "median-columns": lambda a: xp.median(a, 0),
        "quantile": lambda a: xp.quantile(a, xp.array(QUARTILES)),
        "nanmean": lambda a: xp.nanmean(a, 0),
        "nanstd": lambda a: xp.nanstd(a, 1),
        "nanmax": lambda a: xp.nanmax(a, 1),
        "hann": lambda a: xp.hanning(len(a)),
        **dict.fromkeys(["norm", "norm-float64"], xp.linalg.norm),
        "slogdet": lambda a: tuple(xp.linalg.slogdet(a)),
        "pinv": xp.linalg.pinv,
        "eig": lambda a: tuple(xp.linalg.eig(a)),
        "lstsq-float64": lambda a, b: xp.linalg.lstsq(a, b, rcond=None)[0],
        **dict.fromkeys(["sparse-regular", "sparse-skewed"], lambda a, x: a @ x),
    }


def in_place(xp: Any) -> dict[str, Function]:
    """In NumPy and CuPy."""

    def put_along(a: Any, at: Any) -> Any:
        xp.put_along_axis(a, at, 2, 1)
        return a

    def index_max(a: Any, at: Any, values: Any) -> Any:
        xp.maximum.at(a, at, values)
        return a

    return {
        "put-along": put_along,
        "index-max": index_max,
        "moving-mean": lambda a: xp.lib.stride_tricks.sliding_window_view(a, WINDOW).mean(1),
    }


def convolved(a: Any, taps: Any) -> Any:
    padded, total = np.pad(a, [(extent // 2,) * 2 for extent in taps.shape]), np.zeros_like(a)
    for corner in itertools.product(*map(range, taps.shape)):
        window = tuple(slice(first, first + extent) for first, extent in zip(corner, a.shape, strict=True))
        total += np.flip(taps)[corner] * padded[window]
    return total


def resampled(a: Any, side: int) -> Any:
    """By the triangle filter, which is widened to shrink."""
    scale = len(a) / side
    distances = abs((np.arange(side)[:, None] + 0.5) * scale - (np.arange(len(a)) + 0.5))
    weights = np.maximum(1 - distances / max(scale, 1), 0)
    weights /= weights.sum(1, keepdims=True)
    return weights @ a @ weights.T


def eigen_summary(arguments: Sequence[Any], values: Any, vectors: Any) -> tuple[Any, ...]:
    return np.sort(abs(values)), 1 + abs(arguments[0] @ vectors - vectors * values).max()


def draws_summary(arguments: Sequence[Any], draws: Any) -> tuple[Any, ...]:
    """Whether the draws follow the weights, by the Kolmogorov-Smirnov statistic."""
    weights = arguments[0]
    gaps = np.cumsum(np.bincount(draws, minlength=len(weights)) / len(draws) - weights / weights.sum())
    return (np.array(abs(gaps).max() < 3 / np.sqrt(len(draws))),)


# NumPy's side, which judges the others in float64.
REFERENCES: dict[str, Function] = (
    spelled_alike(np)
    | in_place(np)
    | dict.fromkeys(CONVOLUTIONS, convolved)
    | {name: lambda a, name=name: resampled(a, resized(name, a)[0]) for name in ("resize-down", "resize-up")}
    | {
        "randperm": lambda a: np.arange(len(a)),
        "choice": lambda weights, like: np.random.default_rng().choice(
            len(weights), len(like), p=weights / sum(weights)
        ),
        "logsumexp": lambda a: np.logaddexp.reduce(a, 1),
        "lu": lambda a: (np.eye(len(a)), np.eye(len(a)), a),
        "solve-triangular": lambda a, b: np.linalg.solve(np.triu(a), b),
        "cg-float64": np.linalg.solve,
    }
)

# For results that differ between libraries or between calls, what does not. Each takes the arguments and the results.
SUMMARIES: dict[str, Function] = {
    "randperm": lambda _, order: (np.sort(order),),
    "choice": draws_summary,
    "lu": lambda _, p, lower, upper: (p @ lower @ upper,),
    "eig": eigen_summary,
}
