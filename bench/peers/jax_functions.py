"""The functions of ../functions/ in JAX, under jit. Where it has several ways, the fastest counts."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy import linalg, signal, special
from jax.scipy.sparse.linalg import cg

from . import functions
from .base import Function


def moving_mean(a: Any) -> Any:
    return jax.lax.reduce_window(a, 0.0, jax.lax.add, (functions.WINDOW,), (1,), "VALID") / functions.WINDOW


def resize(name: str) -> Function:
    return lambda a: jax.image.resize(a, functions.resized(name, a), "linear")


WAYS: dict[str, list[Function]] = {name: [function] for name, function in functions.spelled_alike(jnp).items()} | {
    "isin": [partial(jnp.isin, method="binary_search")],
    "put-along": [lambda a, at: jnp.put_along_axis(a, at, 2, 1, inplace=False)],
    "index-max": [lambda a, at, values: a.at[at].max(values)],
    "randperm": [lambda a: jax.random.permutation(jax.random.key(a[0].view(jnp.uint32)), len(a))],
    "choice": [lambda p, like: jax.random.choice(jax.random.key(like[0].view(jnp.uint32)), len(p), like.shape, p=p)],
    "logsumexp": [lambda a: special.logsumexp(a, 1)],
    **{name: [partial(signal.convolve, mode="same", method="direct")] for name in functions.CONVOLUTIONS},
    "convolve-long": [partial(signal.fftconvolve, mode="same")],
    "moving-mean": [moving_mean],
    **{name: [resize(name)] for name in ("resize-down", "resize-up")},
    "lu": [linalg.lu],
    "solve-triangular": [linalg.solve_triangular],
    "cg-float64": [lambda a, b: cg(lambda x: a @ x, b, tol=functions.CG_TOLERANCE)[0]],
}


@cache
def compiled(name: str) -> list[Function]:
    # By default JAX rounds the operands of a product to TF32, which the other sides do not.
    return [jax.jit(jax.default_matmul_precision("highest")(way)) for way in WAYS.get(name, [])]
