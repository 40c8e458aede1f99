"""JAX, under jit. Its arrays never change, so where the others work in place it makes a new one."""

import secrets
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCSR

from . import base, jax_functions
from .base import Function, Shape
from .steps import STEPS, UPDATED

NEED_64_BITS = ("randint", "randint-inplace", "findall-odd", "findfirst-odd")
# Without the second flag, a deterministic scatter is a loop that launches kernels for each index.
DETERMINISTIC = {"xla_gpu_deterministic_ops": True, "xla_gpu_enable_scatter_determinism_expander": True}


def kmeans(points: Any) -> Any:
    def one_round(_: Any, centres: Any) -> Any:
        labels = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
        members = jax.nn.one_hot(labels, base.CLUSTERS)
        return members.T @ points / members.sum(0)[:, None]

    return jax.lax.fori_loop(0, base.KMEANS_ROUNDS, one_round, points[: base.CLUSTERS], unroll=True)


def heat(u: Any, spare: Any) -> Any:
    return jax.lax.fori_loop(0, base.HEAT_STEPS, lambda _, u: u.at[1:-1, 1:-1].set(base.heated(u)), u)


def monte_carlo(key: Any, shape: Shape) -> Any:
    final = base.SPOT * jnp.exp(base.DRIFT + base.VOLATILITY * jax.random.normal(key, shape))
    return jnp.maximum(final - base.STRIKE, 0).mean() * base.DISCOUNT


def draw(key: Any, shape: Shape, kind: str) -> Any:
    if kind == "floats":
        return jax.random.uniform(key, shape, jnp.float32) - 0.5
    return (
        jax.random.bernoulli(key, 0.5, shape)
        if kind == "bools"
        else jax.random.bits(key, shape, jnp.uint32).astype(int)
    )


def sized(count: Function, select: Function) -> Function:
    """A compiled function needs the size of its result, so a first one counts."""
    count, select = jax.jit(count), jax.jit(select, static_argnums=0)
    return lambda *arrays: select(int(count(arrays[-1])), *arrays)


def scatters(mode: str, options: dict[str, bool] | None) -> dict[str, Function]:
    """Both give a new target, in the memory of the old one."""
    build = partial(jax.jit, donate_argnums=0, compiler_options=options)
    add_at = build(lambda target, at, values: target.at[at].add(values))
    return base.scatters(mode, add_at, build(lambda target, at, weights: jnp.bincount(at, weights, length=len(target))))


@cache
def compiled_step(name: str) -> Function:
    def step(*arrays: Any) -> Any:
        # By default JAX rounds the operands of a product to TF32, which the other sides do not.
        with jax.default_matmul_precision("highest"):
            return STEPS[name](jnp, *arrays)

    compiled: Function = jax.jit(step, donate_argnums=tuple(range(UPDATED.get(name, 0))))
    return compiled


class FreshJax(base.Peer):
    """It runs only small steps, and compiles nothing before the first call of one. Even a random key takes a kernel."""

    def __init__(self, on_gpu: bool) -> None:
        jax.config.update("jax_platforms", "cuda" if on_gpu else "cpu")
        self.versions = {"JAX": jax.__version__}

    def steps(self, name: str, captured: bool) -> list[Function]:
        return [compiled_step(name)]

    def upload(self, array: Any) -> Any:
        return jax.device_put(array)

    def random(self, kind: str, shape: Shape) -> Any:
        raise NotImplementedError

    def to_numpy(self, array: Any) -> Any:
        return np.array(array)

    def wait(self, result: Any) -> None:
        # The results of one compiled function are all ready at once.
        if isinstance(result, tuple):
            result[0].block_until_ready()
        elif not isinstance(result, np.ndarray):
            result.block_until_ready()


class Jax(FreshJax):
    def __init__(self, on_gpu: bool) -> None:
        super().__init__(on_gpu)
        self.key = key = jax.random.key(secrets.randbits(31))
        self.draws = 0
        self.draw = jax.jit(lambda key, n, *rest: draw(jax.random.fold_in(key, n), *rest), static_argnums=(2, 3))
        plain = base.COMMON | {
            "chain": lambda a, b: jnp.exp(-(a * a + b * b) * 0.5) * a + b,
            "fill": lambda a: jnp.full_like(a, 3),
            "copy": jnp.copy,
            "copy-into": lambda a, b: jnp.copy(a),
            **{name: partial(jnp.transpose, axes=order) for name, order in base.ORDERS.items()},
            "softmax": jax.nn.softmax,
            "sort": partial(jnp.sort, stable=False),
            "heat": heat,
            "heat-graph": heat,
            "kmeans": kmeans,
        }
        # Each call is given the same key, which spares it the split that a real program would need.
        seeded: dict[str, Function] = {
            "rand": jax.random.uniform,
            "randn": jax.random.normal,
            "randint": lambda key, shape: jax.random.randint(key, shape, 0, base.HIGHEST + 1),
            "montecarlo": monte_carlo,
        }
        self.functions = {name: jax.jit(function) for name, function in plain.items()}
        self.functions |= {name: partial(jax.jit(f, static_argnums=1), key) for name, f in seeded.items()}
        for name in ("rand", "randn", "randint"):
            self.functions[name + "-inplace"] = lambda a, new=self.functions[name]: new(a.shape)
        del self.functions["slice"]
        self.functions |= scatters("atomic", None) | scatters("ordered", DETERMINISTIC if on_gpu else None)
        self.functions |= {
            "findall-bool": sized(jnp.sum, lambda n, a: jnp.flatnonzero(a, size=n)),
            "findall-odd": sized(lambda a: (a & 1).sum(), lambda n, a: jnp.flatnonzero(a & 1, size=n)),
            "mask": sized(jnp.sum, lambda n, a, mask: a[jnp.flatnonzero(mask, size=n)]),
            "scalar-reads": base.COMMON["scalar-reads"],
            "upload": lambda a, host: jax.device_put(host),
            # An array remembers its copy on the host, so each call needs a new array.
            "download": lambda a, host: np.asarray(a.copy()),
        }

    def begin(self, name: str, memory: str) -> None:
        jax.config.update("jax_enable_x64", name in NEED_64_BITS or name.endswith("-float64"))
        # The same inputs each time, since a selection of another size would be compiled anew.
        self.draws = 0

    def function(self, name: str, arguments: list[Any]) -> Function:
        function, target = self.functions[name], arguments[0] if arguments else None
        if not name.startswith("scatter"):
            return function

        def in_place(_: Any, *rest: Any) -> Any:
            nonlocal target
            target = function(target, *rest)
            return target

        return in_place

    def ways(self, name: str) -> list[Function]:
        return jax_functions.compiled(name)

    def sparse(self, values: Any, columns: Any, offsets: Any, shape: Shape) -> Any:
        # Without this, a product is a gather and a scatter, and does not go through cuSPARSE.
        jax.config.update("jax_bcoo_cusparse_lowering", True)
        return BCSR((values, columns, offsets), shape=shape, indices_sorted=True, unique_indices=True)

    def networks(self, name: str) -> list[Callable[[], Any]]:
        """Only the small classifier."""
        x, y = self.random("floats", (128, 784)), self.random("integers", (128,)) % 10
        weights = [self.random("floats", shape) * 0.07 for shape in [(784, 256), (256,), (256, 10), (10,)]]

        def loss(w: Any, x: Any, y: Any) -> Any:
            hidden = jax.nn.relu(jnp.dot(x, w[0], precision="highest") + w[1])
            logits = jnp.dot(hidden, w[2], precision="highest") + w[3]
            return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], 1).mean()

        @partial(jax.jit, donate_argnums=0)
        def step(w: Any, x: Any, y: Any) -> Any:
            value, gradients = jax.value_and_grad(loss)(w, x, y)
            return value, [each - 1e-3 * g for each, g in zip(w, gradients, strict=True)]

        def call() -> Any:
            value, weights[:] = step(weights, x, y)
            return value

        return [call]

    def random(self, kind: str, shape: Shape) -> Any:
        self.draws += 1
        return self.draw(self.key, self.draws, shape, kind)
