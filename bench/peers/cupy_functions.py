"""The functions of ../functions/ in CuPy. Where it has several ways, the fastest counts."""

from functools import partial

import cupy as cp
from cupyx.scipy import linalg, ndimage, signal, special
from cupyx.scipy.sparse.linalg import cg

from . import functions
from .base import Function

STENCIL = partial(ndimage.convolve, mode="constant")

WAYS: dict[str, list[Function]] = {
    name: [function] for name, function in (functions.spelled_alike(cp) | functions.in_place(cp)).items()
} | {
    "randperm": [lambda a: cp.random.permutation(len(a))],
    "choice": [lambda weights, like: cp.cumsum(weights).searchsorted(cp.random.random(len(like)) * weights.sum())],
    # CuPy's own median of a whole array is slower than its sort.
    "median": [lambda a: cp.sort(a, None)[a.size // 2]],
    "logsumexp": [lambda a: special.logsumexp(a, 1)],
    **{name: [STENCIL] for name in functions.CONVOLUTIONS},
    "convolve-long": [partial(signal.oaconvolve, mode="same"), partial(signal.fftconvolve, mode="same")],
    "resize-up": [lambda a: ndimage.zoom(a, 2, order=1, mode="nearest", grid_mode=True)],
    "lu": [linalg.lu],
    "solve-triangular": [linalg.solve_triangular],
    "cg-float64": [lambda a, b: cg(a, b, rtol=functions.CG_TOLERANCE)[0]],
}
