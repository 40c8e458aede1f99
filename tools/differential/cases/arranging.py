"""Functions that rearrange elements, take diagonals or look values up, and questions about shapes and dtypes."""

import math
from typing import Any

import numpy as np

from .. import draw, rules
from ..case import Case, lua, operation
from ..check import exact
from ..rules import ALL, INT64, INTEGERS, REALS, convert, native
from .selection import draw_indices


@operation("moveaxis matrix_transpose")
def moved(case: Case) -> None:
    a = case.array(case.dtype(), case.shape(2))
    if case.identity.operation == "matrix_transpose":
        case.returns(case.call(a), exact(np.matrix_transpose(a.value)))
        return
    rank = a.value.ndim
    source, destination = case.rng.permuted([range(rank)] * 2, axis=1)[:, : case.integer(1, rank)].tolist()
    dims = [[case.dimension(axis, rank) for axis in axes] for axes in (source, destination)]
    case.returns(case.call(a, *dims), exact(np.moveaxis(a.value, source, destination)))


@operation("broadcast_arrays broadcast_shapes")
def broadcast(case: Case) -> None:
    whole = case.shape()
    shapes = [case.narrower(whole) for _ in range(case.integer(1, 3))]
    if case.identity.operation == "broadcast_shapes":
        case.returns(case.call(*shapes), list(np.broadcast_shapes(*shapes)))
        return
    arrays = [case.array(case.pick(ALL), shape) for shape in shapes]
    case.returns(
        f"gpu.broadcast_arrays({lua(arrays)[1:-1]})", *map(exact, np.broadcast_arrays(*(a.value for a in arrays)))
    )


@operation("meshgrid")
def meshgrid(case: Case) -> None:
    vectors = [case.array(case.pick(ALL), case.shape(1, 1, most=40)) for _ in range(case.integer(1, 3))]
    options: Any = case.pick([{}, {"indexing": "ij"}])
    wanted = np.meshgrid(*(vector.value for vector in vectors), **options)
    case.returns(f"gpu.meshgrid({lua([*vectors, options])[1:-1]})", *map(exact, wanted))


@operation("split unstack")
def cut(case: Case) -> None:
    a = case.array(case.dtype(), case.shape(1, most=200, empty=False))
    axis, dim = case.axis(a.value.ndim)
    extent = a.value.shape[axis]
    if case.identity.operation == "unstack":
        case.returns(f"unpack({case.call(a, dim)})", *map(exact, np.unstack(a.value, axis=axis)))
        return
    cuts: Any = case.pick([math.gcd(extent, 12), sorted(case.integer(0, extent) for _ in range(case.integer(0, 3)))])
    case.returns(f"unpack({case.call(a, cuts, dim)})", *map(exact, np.split(a.value, cuts, axis)))


@operation("repeat_each")
def repeated(case: Case) -> None:
    a = case.array(case.dtype(), case.shape(1, most=100_000))
    axis, dim = case.axis(a.value.ndim) if case.chance(0.7) else (None, None)
    extent = a.value.size if axis is None else a.value.shape[axis]
    counts = case.array(case.pick(INTEGERS), (extent,), draw.between(0, 3)) if case.chance() else None
    count = case.integer(0, 3)
    wanted = np.repeat(a.value, counts.value.astype(INT64) if counts else count, axis)
    case.returns(case.call(a, counts or count, dim), exact(wanted))


@operation("sliding_windows")
def windowed(case: Case) -> None:
    a = case.array(case.dtype(), case.shape(1, 4, most=5000, empty=False))
    axes = sorted(case.rng.permutation(a.value.ndim)[: case.integer(1, 3)].tolist())
    sizes, steps = [case.integer(1, min(a.value.shape[axis], 4)) for axis in axes], [case.integer(1, 3) for _ in axes]
    every = np.lib.stride_tricks.sliding_window_view(a.value, tuple(sizes), tuple(axes))
    key = tuple(slice(None, None, steps[axes.index(axis)] if axis in axes else 1) for axis in range(a.value.ndim))
    case.returns(case.call(a, sizes, {"dims": [axis + 1 for axis in axes], "step": steps}), exact(every[key]))


@operation("diag diagonal tril triu")
def diagonal(case: Case) -> None:
    name, offset = case.identity.operation, case.pick([None, -7, -1, 0, 1, 2])
    a = case.array(case.dtype(), case.shape(1, 2, most=300) if name == "diag" else case.shape(2))
    wanted = (
        np.diagonal(a.value, offset or 0, -2, -1) if name == "diagonal" else getattr(np, name)(a.value, offset or 0)
    )
    case.returns(case.call(a, offset), exact(wanted))


@operation("coordinates coordinates_assign")
def by_coordinates(case: Case) -> None:
    reads, shape = case.identity.operation == "coordinates", case.shape(2, 4, most=600, empty=False)
    a = (case.array if reads else case.target)(case.dtype(), shape)
    axes = sorted(case.rng.permutation(len(shape))[: case.integer(2, 3)].tolist())
    common = case.shape(1, 2, most=30)
    drawn = {axis: draw_indices(case, case.narrower(common) or (1,), shape[axis]) for axis in axes}
    key = lua([drawn[axis][0] if axis in axes else [] for axis in range(len(shape))])
    # The indices' dimensions stay where the first of them stands, also if they are apart.
    view = np.moveaxis(a.value, axes, range(axes[0], axes[0] + len(axes)))
    index = (slice(None),) * axes[0] + tuple(drawn[axis][1] for axis in axes)
    if reads:
        case.returns(f"a[{key}]", exact(view[index]))
        return
    values = case.array(a.value.dtype, view[index].shape)
    view[index] = np.ascontiguousarray(values.value)
    case.do(f"a[{key}] = {values.code}")
    case.returns("")


@operation("put_along_")
def put_along(case: Case) -> None:
    shape = case.shape(1, 5, most=5000, empty=False)
    a, (axis, dim) = case.target(case.dtype(), shape), case.axis(len(shape))
    indices, places = draw_indices(case, (*shape[:axis], case.integer(0, 3), *shape[axis + 1 :]), shape[axis])
    values = case.array(a.value.dtype, places.shape)
    np.put_along_axis(a.value, np.ascontiguousarray(places), np.ascontiguousarray(values.value), axis)
    case.returns(case.call(a, indices, values, dim), exact(a.value))


@operation("index_min_ index_max_")
def scattered(case: Case) -> None:
    shape = case.shape(1, 4, most=5000, empty=False)
    a, (axis, dim) = case.target(case.dtype(REALS), shape), case.axis(len(shape))
    indices, places = draw_indices(case, case.shape(1, 2, most=60), shape[axis])
    values = case.array(a.value.dtype, case.narrower(np.take(a.value, places, axis).shape))
    result, function = np.array(native(a.value)), np.minimum if "min" in case.identity.operation else np.maximum
    function.at(result, (slice(None),) * axis + (places,), native(values.value))  # type: ignore[arg-type]
    call = f"a:clone():{case.identity.operation}({indices.code}, {values.code}, {dim})"
    case.returns(call, exact(convert(result, a.value.dtype), signed_zeros=False))


@operation("isin")
def isin(case: Case) -> None:
    dtype, flavour = case.dtype(REALS), case.pick([draw.small, draw.wild])
    a, values = case.array(dtype, case.shape(), flavour), case.array(dtype, case.shape(most=50), flavour)
    case.returns(case.call(a, values), exact(np.isin(native(a.value), native(values.value))))


@operation("unravel_index")
def unravelled(case: Case) -> None:
    shape = case.shape(1, empty=False)
    count = math.prod(shape)
    positions, places = draw_indices(case, case.shape(most=5000), count)
    wanted = np.unravel_index(np.ravel(places % count), shape)
    case.returns(case.call(positions, shape), *(exact(each.reshape(places.shape) + 1) for each in wanted))


@operation("result_type can_cast")
def promoted(case: Case) -> None:
    first, second = case.dtype(), case.pick(ALL)
    common = rules.promote(first, second)
    wanted = common.name if case.identity.operation == "result_type" else common == second
    case.returns(case.call(first.name, second.name), wanted)


@operation("isdtype")
def isdtype(case: Case) -> None:
    dtype = case.dtype()
    kind = case.pick(["bool", "integral", "numeric", "signed integer", "real floating", "complex floating"])
    case.returns(case.call(dtype.name, kind), np.isdtype(native(np.empty(0, dtype)).dtype, kind))


@operation("finfo iinfo")
def limits(case: Case) -> None:
    is_float = case.identity.operation == "finfo"
    dtype = case.dtype(rules.FLOATS + rules.COMPLEXES if is_float else INTEGERS)
    info = rules.limits(dtype) if is_float else np.iinfo(dtype)
    fields = ["bits", "min", "max"] + ["eps", "smallest_normal"] * is_float
    case.do(f"local info = {case.call(dtype.name)}")
    wanted = [(float if is_float else int)(getattr(info, field)) for field in fields]
    case.returns(", ".join(f"info.{field}" for field in fields), *wanted)
