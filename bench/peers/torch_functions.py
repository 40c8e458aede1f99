"""The functions of ../functions/ in eager PyTorch. Where it has several ways, the fastest counts."""

from typing import Any

import torch
from torch.nn import functional

from . import functions
from .base import Function


def convolve(a: Any, taps: Any) -> Any:
    # By default cuDNN may round to TF32, which the other sides do not.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        correlate = getattr(functional, f"conv{a.ndim}d")
        return correlate(a[None, None], taps.flip(list(range(a.ndim)))[None, None], padding="same")[0, 0]


def convolve_by_transforms(a: Any, taps: Any) -> Any:
    length, first = functions.fast_length(len(a) + len(taps) - 1), len(taps) // 2
    return torch.fft.irfft(torch.fft.rfft(a, length) * torch.fft.rfft(taps, length), length)[first : first + len(a)]


def resize(name: str) -> Function:
    return lambda a: functional.interpolate(
        a[None, None], functions.resized(name, a), mode="bilinear", antialias=name == "resize-down"
    )[0, 0]


def conjugate_gradients(a: Any, b: Any) -> Any:
    x, r, p, square = torch.zeros_like(b), b.clone(), b.clone(), b.dot(b)
    goal = functions.CG_TOLERANCE**2 * square.item()
    while square.item() > goal:
        q = a @ p
        alpha = square / p.dot(q)
        x.addcmul_(alpha, p)
        r.addcmul_(alpha, q, value=-1)
        square, before = r.dot(r), square
        p = torch.addcmul(r, square / before, p)
    return x


def sorted_median(dim: int) -> Function:
    return lambda a: a.sort(dim).values.select(dim, a.shape[dim] // 2)


SAME_NAMES = "dot outer kron trace diag tril diff isin median nansum nan_to_num cov corrcoef"

WAYS: dict[str, list[Function]] = {name.replace("_", "-"): [getattr(torch, name)] for name in SAME_NAMES.split()} | {
    "cross": [torch.linalg.cross],
    "tensordot": [lambda a, b: torch.tensordot(a, b, list(map(list, functions.PAIRED)))],
    "einsum-chain": [lambda *operands: torch.einsum(functions.CHAIN, *operands)],
    "einsum-heads": [lambda q, k: torch.einsum(functions.HEADS, q, k)],
    "repeat-each": [lambda a: a.repeat_interleave(4)],
    "gradient": [lambda a: tuple(torch.gradient(a))],
    "isclose": [lambda a, b: a.isclose(b, atol=functions.CLOSE_ENOUGH)],
    "unravel-index": [lambda at: torch.unravel_index(at, functions.UNRAVELLED)],
    "index-arrays": [lambda a, i, j: a[i, j]],
    "put-along": [lambda a, at: a.scatter_(1, at, 2)],
    "index-max": [lambda a, at, values: a.scatter_reduce_(0, at, values, "amax")],
    "randperm": [lambda a: torch.randperm(len(a), device=a.device)],
    "choice": [lambda weights, like: weights.multinomial(len(like), replacement=True)],
    "median-rows": [lambda a: a.median(1).values, sorted_median(1)],
    "median-columns": [lambda a: a.median(0).values, sorted_median(0)],
    "quantile": [lambda a: a.quantile(a.new_tensor(functions.QUARTILES))],
    "nanmean": [lambda a: a.nanmean(0)],
    "logsumexp": [lambda a: a.logsumexp(1)],
    **{name: [torch.linalg.vector_norm] for name in ("norm", "norm-float64")},
    **{name: [convolve] for name in functions.CONVOLUTIONS},
    "convolve-long": [convolve_by_transforms],
    "moving-mean": [
        lambda a: a.unfold(0, functions.WINDOW, 1).mean(1),
        lambda a: functional.avg_pool1d(a[None], functions.WINDOW, 1)[0],
    ],
    "hann": [lambda a: torch.hann_window(len(a), periodic=False, device=a.device)],
    **{name: [resize(name)] for name in ("resize-down", "resize-up")},
    "slogdet": [lambda a: tuple(torch.linalg.slogdet(a))],
    "lu": [lambda a: tuple(torch.linalg.lu(a))],
    "solve-triangular": [lambda a, b: torch.linalg.solve_triangular(a, b, upper=True)],
    "pinv": [torch.linalg.pinv],
    "eig": [lambda a: tuple(torch.linalg.eig(a))],
    "lstsq-float64": [lambda a, b: torch.linalg.lstsq(a, b).solution],
    **{name: [torch.mv] for name in ("sparse-regular", "sparse-skewed")},
    "cg-float64": [conjugate_gradients],
}
