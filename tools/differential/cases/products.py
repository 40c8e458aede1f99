"""Products and convolutions. The elements are small whole numbers, so that every order of the sums is exact."""

from typing import Any

import numpy as np

from .. import draw, rules
from ..case import Case, Input, lua, operation
from ..check import FFT_EPSILONS, Want, accumulated, exact
from ..rules import ALL, BOOL, COMPLEXES, FLOAT32, FLOAT64, INT64, Array, DType, Shape, convert, is_whole

NUMBERS = [dtype for dtype in ALL if dtype != BOOL]
WIDE: list[DType] = [FLOAT32, FLOAT64, *COMPLEXES, np.dtype("int32"), INT64]


def wide(array: Input) -> Array:
    return convert(array.value, INT64 if is_whole(array.value.dtype) else np.dtype(complex))


def rounded(value: Any, dtype: DType) -> Want:
    value = np.asarray(value)
    return exact(convert(value if dtype.kind == "c" else value.real, dtype), signed_zeros=False)


def extents(case: Case, count: int) -> Shape:
    return tuple(case.pick([0] * case.chance(0.1) + [1, 2, 3, 3, 5, 17]) for _ in range(count))


@operation("dot tensordot")
def contracted(case: Case) -> None:
    dtype, is_dot = case.dtype(NUMBERS), case.identity.operation == "dot"
    shared, own, other = (
        extents(case, 1 if is_dot else case.integer(0, 2)),
        *(extents(case, case.integer(0, 2)) for _ in "ab"),
    )
    a = case.array(dtype, own + shared, draw.small)
    if is_dot:
        b = case.array(dtype, other[:-1] + shared + other[-1:], draw.small)
        value = np.dot(wide(a), wide(b))
        whole = np.dtype("uint64") if dtype.kind == "u" else INT64 if is_whole(dtype) else rules.promote(dtype, FLOAT64)
        case.returns(case.call(a, b), rounded(value, dtype) if own or other else rounded(value, whole).as_lua())
        return
    b = case.array(dtype, other + shared[::-1], draw.small)
    axes = [list(range(len(own), len(own + shared))), list(range(-1, -1 - len(shared), -1))]
    dims = [[axis + 1 for axis in axes[0]], axes[1]]
    case.returns(case.call(a, b, dims), rounded(np.tensordot(wide(a), wide(b), (axes[0], axes[1])), dtype))


@operation("vecdot cross")
def of_vectors(case: Case) -> None:
    name, dtype, batch = case.identity.operation, case.dtype(NUMBERS), case.shape(0, 4, most=3000)
    length = (3,) if name == "cross" else extents(case, 1)
    a, b = (case.array(dtype, case.narrower(batch) + length, draw.small) for _ in "ab")
    case.returns(case.call(a, b), rounded(getattr(np, name)(wide(a), wide(b)), dtype))


@operation("outer kron")
def of_all_pairs(case: Case) -> None:
    dtype = case.dtype(NUMBERS)
    a, b = (case.array(dtype, case.shape(0, 3, most=300, empty=False), draw.small) for _ in "ab")
    case.returns(case.call(a, b), rounded(getattr(np, case.identity.operation)(wide(a), wide(b)), dtype))


@operation("trace")
def trace(case: Case) -> None:
    a, offset = case.array(case.dtype(WIDE), case.shape(2), draw.small), case.integer(-2, 2)
    value = np.asarray(np.trace(a.value, offset, -2, -1))
    case.returns(case.call(a, offset), exact(value, signed_zeros=False).as_lua(a.value.ndim == 2))


@operation("einsum")
def einsum(case: Case) -> None:
    dtype, letters = case.dtype(WIDE), "ijkAb"
    sizes, batch = {letter: case.pick([1, 2, 3, 4]) for letter in letters}, extents(case, case.integer(0, 2))
    terms = ["".join(case.pick(letters) for _ in range(case.integer(0, 3))) for _ in range(case.integer(1, 4))]
    dots, arrays = "..." * case.chance(0.3), []
    for term in terms:
        shape = (case.narrower(batch) if dots else ()) + tuple(sizes[letter] for letter in term)
        arrays.append(case.array(dtype, shape, draw.small))
    kept = "".join(letter for letter in case.rng.permutation(sorted(set("".join(terms)))) if case.chance())
    subscripts = ",".join(dots + term for term in terms) + f"->{dots}{kept}" * case.chance(0.7)
    call = f"gpu.einsum({lua([subscripts, *arrays])[1:-1]})"
    case.returns(call, rounded(np.einsum(subscripts, *map(wide, arrays)), dtype))


@operation("convolve")
def convolve(case: Case) -> None:
    dtype, shape = case.dtype(NUMBERS), case.shape(1, 3, most=5000, empty=False)
    mode, method = case.pick([None, "same", "valid"]), "fft" if dtype in WIDE[:4] and case.chance(0.4) else None
    if len(shape) < 3 or case.chance(0.5):
        shape = (*(min(extent, 9) for extent in shape[:-1]), case.pick([shape[-1], 70, 300]))
    longest = [5] * (len(shape) - 1) + [case.pick([5, 45])]
    taps = tuple(
        case.integer(1, min(n, most) if mode == "valid" else most) for n, most in zip(shape, longest, strict=True)
    )
    a, b = case.array(dtype, shape, draw.small), case.array(dtype, taps, draw.small)
    full = np.zeros([n + k - 1 for n, k in zip(shape, taps, strict=True)], wide(a).dtype)
    for tap in np.ndindex(taps):
        full[tuple(slice(at, at + n) for at, n in zip(tap, shape, strict=True))] += wide(a) * wide(b)[tap]
    ends = {"same": lambda n, k: slice((k - 1) // 2, (k - 1) // 2 + n), "valid": lambda n, k: slice(k - 1, n)}
    value = full[tuple(map(ends[mode], shape, taps))] if mode else full
    want = rounded(value, dtype if not is_whole(dtype) or dtype.name == "uint64" else INT64)
    if method:
        scale = np.asarray(np.linalg.norm(wide(a).ravel()) * np.linalg.norm(wide(b).ravel()))
        want = accumulated(value if dtype.kind == "c" else value.real, dtype, scale, FFT_EPSILONS)
    case.returns(case.call(a, b, {"mode": mode, "method": method}), want)
