"""Matrix products, factorisations and norms."""

from typing import Any

import numpy as np

from .. import draw
from ..case import Case, Input, operation
from ..check import Want, accumulated, exact
from ..rules import (
    ALL,
    FLOAT64,
    Array,
    DType,
    Shape,
    convert,
    float_of,
    is_whole,
    limits,
    native,
    precise,
    promote,
    real_dtype,
)

EXTENTS = [1, 1, 2, 2, 3, 4, 5, 8, 17, 32, 33, 70]
FACTORED = [np.dtype(name) for name in ("float32", "float64", "complex64", "complex128", "int16", "int32")]
# For each row of a well-conditioned matrix, relative to the result's largest element. docs/linalg.md states it.
FACTOR_EPSILONS = 32


def extent(case: Case) -> int:
    return 0 if case.chance(0.03) else min(case.pick(EXTENTS), case.identity.most_elements)


def batch(case: Case) -> Shape:
    return () if case.chance(0.4) else case.shape(1, 4, most=40)


@operation("matmul")
def matmul(case: Case) -> None:
    dtype, outer, (m, k, n) = case.dtype(), batch(case), (extent(case) for _ in range(3))
    other = dtype if case.chance(0.8) else case.pick(ALL)
    a = case.array(dtype, (k,) if case.chance(0.15) else (*case.narrower(outer), m, k), draw.moderate)
    b = case.array(other, (k,) if case.chance(0.15) else (*case.narrower(outer), k, n), draw.finite)
    result = promote(dtype, other)
    x, y = convert(a.value, result), convert(b.value, result)
    if is_whole(result):
        case.returns(case.call(a, b), exact(x @ y))
    elif result.kind == "c" and not np.isfinite(x).all():  # Libraries differ in which parts become NaN.
        case.returns(case.call(a, b) + ":numel()", (x @ y).size)
    else:
        x, y = precise(x), precise(y)
        case.returns(case.call(a, b), accumulated(x @ y, result, abs(x) @ abs(y), 4 + k / 8))


def wide(a: Input) -> Array:
    return native(a.value).astype(np.result_type(native(a.value), np.float64))


def close(value: Any, dtype: DType, order: int) -> Want:
    bound = FACTOR_EPSILONS * max(order, 4) * float(limits(dtype).eps) * np.abs(value).max(initial=0)
    return Want(dtype, np.asarray(value), np.asarray(bound), signed_zeros=False)


def hermitian(values: Array) -> Array:
    below = np.tril(values, -1)
    return np.asarray(below + below.mT.conj() + values.real * np.eye(values.shape[-1], dtype=bool))


def well_conditioned(case: Case, dtype: DType, shape: Shape, definite: bool = False) -> Input:
    values = draw.small(case.values, dtype, shape) + 12 * shape[-1] * np.eye(shape[-1])
    values = hermitian(values) if definite else values[..., case.values.permutation(shape[-2]), :]
    return case.given(convert(values, dtype))


@operation("solve")
def solve(case: Case) -> None:
    outer, n = batch(case), extent(case)
    a = well_conditioned(case, case.dtype(FACTORED), (*case.narrower(outer), n, n))
    dtype = a.value.dtype if case.chance(0.8) else case.pick(FACTORED)
    b = case.array(dtype, (n,) if case.chance(0.3) else (*case.narrower(outer), n, extent(case)), draw.small)
    case.returns(case.call(a, b), close(np.linalg.solve(wide(a), wide(b)), float_of(promote(a.value.dtype, dtype)), n))


@operation("inv cholesky")
def square(case: Case) -> None:
    name, dtype, n = case.identity.operation, case.dtype(FACTORED), extent(case)
    a = well_conditioned(case, dtype, (*batch(case), n, n), name == "cholesky")
    case.returns(case.call(a), close(getattr(np.linalg, name)(wide(a)), float_of(dtype), n))


def identity(outer: Shape, order: int, dtype: DType) -> Want:
    return close(np.broadcast_to(np.eye(order), (*outer, order, order)), dtype, order)


# The signs of vectors are not unique, so these are judged by their products.
ADJOINT = "local function adjoint(x) return x:transpose(-1, -2):conj() end"


@operation("qr")
def qr(case: Case) -> None:
    dtype, outer, m, n = case.dtype(FACTORED), batch(case), extent(case), extent(case)
    a, mode = case.array(dtype, (*outer, m, n), draw.small), case.pick([None, "reduced", "complete"])
    inner = m if mode == "complete" else min(m, n)
    below = case.given(np.tri(inner, n, -1, dtype=bool))
    case.do(f"{ADJOINT}; local q, r = {case.call(a, mode and {'mode': mode})}")
    zeros = exact(np.zeros((*outer, inner, n), float_of(dtype)), signed_zeros=False)
    wanted = close(wide(a), float_of(dtype), m), identity(outer, inner, float_of(dtype)), zeros
    case.returns(f"q:matmul(r), adjoint(q):matmul(q), r * {below.code}", *wanted)


@operation("eigh")
def eigh(case: Case) -> None:
    dtype, outer, n = case.dtype(FACTORED), batch(case), extent(case)
    a, result = case.given(convert(hermitian(draw.small(case.values, dtype, (*outer, n, n))), dtype)), float_of(dtype)
    w, v = np.linalg.eigh(wide(a))
    case.do(f"{ADJOINT}; local w, v = {case.call(a)}")
    product = close((v * w[..., None, :]) @ v.mT.conj(), result, n)
    wanted = close(w, real_dtype(result), n), product, identity(outer, n, result)
    case.returns("w, (v * w:unsqueeze(-2)):matmul(adjoint(v)), adjoint(v):matmul(v)", *wanted)


@operation("svd")
def svd(case: Case) -> None:
    dtype, outer, m, n = case.dtype(FACTORED), batch(case), extent(case), extent(case)
    a, full, result = case.array(dtype, (*outer, m, n), draw.small), case.pick([None, True, False]), float_of(dtype)
    u, s, vh = np.linalg.svd(wide(a), full is not False)
    # Spreads the values over a diagonal that fits both kinds of result.
    diagonal = case.given(np.eye(u.shape[-1], s.shape[-1], dtype=result))
    padding = case.given(np.eye(s.shape[-1], vh.shape[-2], dtype=result))
    case.do(f"{ADJOINT}; local u, s, vh = {case.call(a, None if full is None else {'full_matrices': full})}")
    product = f"u:matmul({diagonal.code} * s:unsqueeze(-2)):matmul({padding.code}):matmul(vh)"
    wanted = close(s, real_dtype(result), max(m, n)), close(wide(a), result, max(m, n))
    squares = identity(outer, u.shape[-1], result), identity(outer, vh.shape[-2], result)
    case.returns(f"s, {product}, adjoint(u):matmul(u), vh:matmul(adjoint(vh))", *wanted, *squares)


@operation("eigvalsh")
def eigvalsh(case: Case) -> None:
    dtype, outer, n = case.dtype(FACTORED), batch(case), extent(case)
    a = case.given(convert(hermitian(draw.small(case.values, dtype, (*outer, n, n))), dtype))
    case.returns(case.call(a), close(np.linalg.eigvalsh(wide(a)), real_dtype(float_of(dtype)), n))


@operation("svdvals")
def svdvals(case: Case) -> None:
    dtype, outer, m, n = case.dtype(FACTORED), batch(case), extent(case), extent(case)
    a = case.array(dtype, (*outer, m, n), draw.small)
    case.returns(case.call(a), close(np.linalg.svdvals(wide(a)), real_dtype(float_of(dtype)), max(m, n)))


@operation("eig eigvals")
def eig(case: Case) -> None:
    """Rotations of different speeds keep the eigenvalues apart. Their order is free, so each part is sorted."""
    dtype, outer, n = case.dtype(FACTORED), batch(case), extent(case)
    turns = np.diag(np.arange(n) % 3 == 0).astype(float) @ np.eye(n, k=1) * 200
    spread = np.diag(np.arange(n) * 100) + turns - turns.T
    a = case.given(convert(draw.small(case.values, dtype, (*outer, n, n)) + spread, dtype))
    result, w = np.result_type(float_of(dtype), np.complex64), np.linalg.eigvals(wide(a))
    bound = close(w, result, n).bound
    parts = [Want(real_dtype(result), np.sort(part), bound, signed_zeros=False) for part in (w.real, w.imag)]
    case.do(f"local w, v = {case.call(a)}")
    if case.identity.operation == "eigvals":
        return case.returns("w:real():sort(), w:imag():sort()", *parts)
    residual = Want(result, np.zeros(a.value.shape), bound, signed_zeros=False)
    lengths = close(np.ones((*outer, n)), real_dtype(result), n)
    code = "w:real():sort(), w:imag():sort(), a:matmul(v) - v * w:unsqueeze(-2), v:abs():square():sum(-2)"
    return case.returns(code, *parts, residual, lengths)


@operation("lu")
def lu(case: Case) -> None:
    dtype, outer, m, n = case.dtype(FACTORED), batch(case), extent(case), extent(case)
    a, result, inner = case.array(dtype, (*outer, m, n), draw.small), float_of(dtype), min(m, n)
    upper, below = case.given(~np.tri(m, inner, -1, dtype=bool)), case.given(np.tri(inner, n, -1, dtype=bool))
    as_indices = case.chance()
    case.do(f"local p, l, u = {case.call(a, {'p_indices': True} if as_indices else None)}")
    rows = "l:take_along(p:unsqueeze(-1):expand(l.shape), -2)" if as_indices else "p:matmul(l)"
    ones = exact(np.broadcast_to(np.eye(m, inner, dtype=result), (*outer, m, inner)), signed_zeros=False)
    zeros = exact(np.zeros((*outer, inner, n), result), signed_zeros=False)
    code = f"{rows}:matmul(u), l * {upper.code}, u * {below.code}"
    case.returns(code, close(wide(a), result, max(m, n)), ones, zeros)


@operation("solve_triangular")
def solve_triangular(case: Case) -> None:
    dtype, outer, n = case.dtype(FACTORED), batch(case), extent(case)
    lower, unit = case.pick([None, True, False]), n <= 5 and case.chance()
    a = well_conditioned(case, dtype, (*case.narrower(outer), n, n), definite=True)
    b = case.array(dtype, (n,) if case.chance(0.3) else (*case.narrower(outer), n, extent(case)), draw.small)
    triangle = np.tril(wide(a)) if lower else np.triu(wide(a))
    x = np.linalg.solve(np.where(np.eye(n, dtype=bool) & unit, 1, triangle), wide(b))
    case.returns(case.call(a, b, {"lower": lower, "unit_diagonal": unit}), close(x, float_of(dtype), n))


@operation("det slogdet")
def det(case: Case) -> None:
    dtype, outer, n = case.dtype(FACTORED), batch(case), extent(case)
    a, result = well_conditioned(case, dtype, (*outer, n, n)), float_of(dtype)
    how: dict[str, Any] | None = {} if case.chance() else None
    sign, logarithm = np.linalg.slogdet(wide(a))
    wanted = [close(sign, result, n), close(logarithm, real_dtype(result), n)]
    if case.identity.operation == "det":
        if result.kind == "c" and np.any(logarithm > 80):  # Which parts overflow depends on rounding.
            return case.returns(case.call(a, {}) + ":numel()", logarithm.size)
        wanted = [close(np.linalg.det(wide(a)), result, n)]
    return case.returns(case.call(a, how), *(each.as_lua(how is None and not outer) for each in wanted))


@operation("matrix_power")
def matrix_power(case: Case) -> None:
    exponent, outer, n = case.integer(-3, 6), batch(case), extent(case)
    dtype = case.dtype(FACTORED)
    a = well_conditioned(case, dtype, (*outer, n, n))
    if is_whole(dtype) and exponent >= 0:
        case.returns(case.call(a, exponent), exact(np.linalg.matrix_power(a.value, exponent)))
    else:
        case.returns(case.call(a, exponent), close(np.linalg.matrix_power(wide(a), exponent), float_of(dtype), n))


@operation("pinv lstsq matrix_rank")
def by_singular_values(case: Case) -> None:
    """The rank is at times too low, because the rows of a well-conditioned block are repeated."""
    dtype, outer, m, n = case.dtype(FACTORED), batch(case), extent(case), extent(case)
    rank, result, order = min(m, n, case.pick([1, 3, 70, 70])), float_of(dtype), max(m, n)
    block = draw.small(case.values, dtype, (*outer, rank, n)) + 12 * n * np.eye(rank, n)
    a = case.given(convert(block[..., np.arange(m) % rank, :] if rank else np.zeros((*outer, m, n)), dtype))
    how = None if rank == min(m, n) and case.chance() else case.pick([{"rtol": 1e-3}, {"atol": 0.5}])
    inverse, ranks = np.linalg.pinv(wide(a), rtol=1e-3), exact(np.full(outer, rank))
    if case.identity.operation == "pinv":
        return case.returns(case.call(a, how), close(inverse, result, order))
    if case.identity.operation == "matrix_rank":
        return case.returns(case.call(a, how), ranks.as_lua(how is None and not outer))
    b = case.array(dtype, (m,) if case.chance(0.3) else (*case.narrower(outer), m, extent(case)), draw.small)
    targets = wide(b)[:, None] if b.value.ndim == 1 else wide(b)
    x = inverse @ targets
    squares = (abs(wide(a) @ x - targets) ** 2).sum(-2)
    if b.value.ndim == 1:
        x, squares = x[..., 0], squares[..., 0]
    slack = close(abs(inverse) @ abs(targets), result, order).bound, close(32 * m, result, order).bound
    wanted = Want(result, x, slack[0], False), Want(real_dtype(result), squares, slack[1], False)
    values = close(np.linalg.svdvals(wide(a)), real_dtype(result), order)
    return case.returns(case.call(a, b, how), *wanted, ranks.as_lua(not outer), values)


VECTOR_ORDERS = [None, 0, 1, 2, 3, 0.5, -1, -2.5, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]


@operation("norm vector_norm matrix_norm")
def norm(case: Case) -> None:
    name = case.identity.operation
    of_matrices = name == "matrix_norm" or (name == "norm" and case.chance())
    order = case.pick(MATRIX_ORDERS if of_matrices else VECTOR_ORDERS)
    is_spectral = of_matrices and order in ("nuc", 2, -2)
    dtype, shape = case.dtype(FACTORED if is_spectral else ALL), case.shape(1 + of_matrices, 4, most=2000, empty=False)
    a, keep = case.array(dtype, shape, draw.small if is_spectral else draw.moderate), case.pick([None, None, True])
    count = 2 if of_matrices else 1 if name == "norm" else case.integer(1, len(shape))
    axes = tuple(int(axis) for axis in case.rng.permutation(len(shape))[:count])
    dims = [case.dimension(axis, len(shape)) for axis in axes]
    is_usual = count == len(shape) and case.chance(0.8)
    axes = tuple(sorted(axes)) if is_usual else axes
    how = {"ord": order, "dims": None if is_usual else dims, "keepdims": keep}
    in_lua = all(value is None for value in how.values())
    find: Any = np.linalg.norm if of_matrices else np.linalg.vector_norm
    values = wide(a) if is_spectral else precise(a.value)
    value = np.asarray(
        find(values, ord=order if of_matrices or order is not None else 2, axis=axes, keepdims=bool(keep))
    )
    result = FLOAT64 if in_lua else real_dtype(float_of(dtype))
    scale = np.abs(values).max() * max(shape) if is_spectral else np.nan_to_num(value, posinf=0)
    case.returns(case.call(a, None if in_lua else how), accumulated(value, result, scale, 32).as_lua(in_lua))
