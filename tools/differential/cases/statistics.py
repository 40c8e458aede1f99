"""Statistics, missing values, differences, interpolation and windows."""

from typing import Any

import numpy as np

from .. import draw, rules
from ..case import Case, operation
from ..check import Want, accumulated, exact, magnitude
from ..rules import ALL, BOOL, FLOAT32, FLOAT64, FLOATS, REALS, Array, DType, Shape, convert, is_whole, native, precise
from .reductions import combined, draw_reach, factors, locate

FORMULA_EPSILONS = 16


def close(value: Any, dtype: DType, scale: Any) -> Want:
    """For a short formula whose terms are of about this size."""
    return accumulated(np.asarray(value), dtype, np.asarray(scale), FORMULA_EPSILONS)


def largest(values: Array) -> Any:
    return magnitude(values).max(initial=0)


def gapped(flavour: draw.Flavour) -> draw.Flavour:
    """The flavour, with NaN for none, some or most of its floats."""

    def with_gaps(rng: draw.Random, dtype: DType, shape: Shape) -> Array:
        values, rate = flavour(rng, dtype, shape), draw.pick(rng, [0, 0.001, 0.2, 0.8])
        return values if is_whole(dtype) else draw.sprinkle(rng, values, convert(np.array([np.nan]), dtype), rate)

    return with_gaps


@operation("median quantile nanmedian nanquantile")
def ordered(case: Case) -> None:
    name, source = case.identity.operation, case.dtype(REALS)
    options = {"method": case.pick(["lower", "higher", "nearest", "midpoint"])} if case.chance(0.4) else {}
    options, fractions = ({}, []) if "median" in name else (options, [case.pick([0, 0.25, 0.37, 1, [0.9, 0.5, 0.1]])])
    reach = draw_reach(case, **options, most=5000, empty=False)
    a = case.array(source, reach.shape, gapped(draw.finite))
    x = convert(a.value, FLOAT64)
    # NumPy's functions for NaN take no empty list of axes, so there is one more to reduce.
    axes = (*reach.axes, x.ndim)
    value = np.asarray(getattr(np, name)(x[..., None], *fractions, axis=axes, keepdims=True, **options))
    is_list = fractions and isinstance(fractions[0], list)
    value = value.reshape(value.shape[: bool(is_list)] + reach.of(np.any, x).shape)
    is_value = reach.how is None and not is_list
    want = close(value, FLOAT64 if is_value else rules.float_of(source), largest(x))
    case.returns(case.call(a, *fractions, reach.how), want.as_lua(is_value))


@operation("nansum nanprod")
def totalled(case: Case) -> None:
    name, reach = case.identity.operation[3:], draw_reach(case)
    a = case.array(case.dtype(), reach.shape, gapped(factors(reach.count) if name == "prod" else draw.finite))
    x = convert(np.where(np.isnan(native(a.value)), a.value.dtype.type(name == "prod"), a.value), a.value.dtype)
    want = combined(getattr(np, name), convert(x, reach.widened(x.dtype)), axis=reach.axes, keepdims=reach.keepdims)
    case.returns(case.call(a, reach.how), reach.want(want))


@operation("nanmean nanvar nanstd")
def averaged(case: Case) -> None:
    name, source = case.identity.operation, case.dtype()
    options = {"correction": 1} if name != "nanmean" and case.chance(0.3) else {}
    reach = draw_reach(case, **options, empty=False)
    a = case.array(source, reach.shape, gapped(draw.finite))
    x, dtype = precise(a.value), reach.widened(rules.float_of(source))
    value = reach.of(getattr(np, name), x, **options)
    scale = largest(x) ** (2 if name == "nanvar" else 1)
    case.returns(
        case.call(a, reach.how),
        reach.want(close(value, dtype if name == "nanmean" else rules.real_dtype(dtype), scale)),
    )


@operation("nanmin nanmax nanargmin nanargmax")
def extreme(case: Case) -> None:
    name, reach = case.identity.operation, draw_reach(case, empty=False)
    a = case.array(case.dtype(REALS), reach.shape, gapped(draw.wild))
    x, which = native(a.value), "nan" + name[-3:]
    want = exact(convert(reach.of(getattr(np, which), x), a.value.dtype), signed_zeros=False)
    if "arg" in name:
        found, place = locate(np.argmax, x == getattr(np, which)(x, axis=reach.axes, keepdims=True), reach)
        want = exact(place * found)
    case.returns(case.call(a, reach.how), reach.want(want))


@operation("logsumexp")
def logsumexp(case: Case) -> None:
    source, reach = case.dtype(REALS), draw_reach(case)
    a = case.array(source, reach.shape, draw.small if is_whole(source) else draw.moderate)
    value, dtype = np.log(reach.of(np.sum, np.exp(precise(a.value)))), rules.float_of(source)
    want = close(value, FLOAT32 if reach.how is None and dtype.itemsize < 4 else dtype, largest(a.value) + 16)
    case.returns(case.call(a, reach.how), reach.want(want))


@operation("nan_to_num")
def replaced(case: Case) -> None:
    a, options = case.array(case.dtype(), case.shape()), case.pick([{}, {"nan": 2.0, "posinf": 8.0, "neginf": -3.0}])
    top = 0 if is_whole(a.value.dtype) else float(rules.limits(a.value.dtype).max)
    value = np.nan_to_num(native(a.value), **{"posinf": top, "neginf": -top} | options)  # type: ignore[call-overload]
    case.returns(case.call(a, options), exact(convert(value, a.value.dtype), signed_zeros=a.value.dtype.kind != "c"))


@operation("isclose")
def isclose(case: Case) -> None:
    dtype, shape = case.dtype([FLOAT32, FLOAT64, rules.INT64, *rules.COMPLEXES]), case.shape()
    a, b = (case.array(dtype, case.narrower(shape), gapped(draw.small)) for _ in "ab")
    options: Any = {"rtol": 0.26, "atol": 0.1, "equal_nan": case.chance()}
    case.returns(case.call(a, b, options), exact(np.isclose(a.value, b.value, **options)))


@operation("cov corrcoef")
def covaried(case: Case) -> None:
    name, source = case.identity.operation, case.dtype([dtype for dtype in ALL if dtype != BOOL])
    count, is_turned = case.pick([5, 64, 1000]), case.chance(0.3)
    shapes = [case.pick([(count,), (2, count), (7, count)]) for _ in range(case.integer(1, 2))]
    arrays = [case.array(source, shape[:: -1 if is_turned else 1], draw.small) for shape in shapes]
    rows = [convert(a.value.T if is_turned else a.value, rules.promote(source, FLOAT64)) for a in arrays]
    want = close(getattr(np, name)(*rows), rules.float_of(source), 32)
    case.returns(case.call(*arrays, {"dim": 1} if is_turned else None), want)


@operation("diff")
def diff(case: Case) -> None:
    dtype, order = case.dtype(), case.pick([1, 1, 0, 2, 3])
    a = case.array(dtype, case.shape(1), draw.finite)
    axis, dim = case.axis(a.value.ndim)
    case.returns(case.call(a, dim if order == 1 else {"dim": dim, "n": order}), exact(np.diff(a.value, order, axis)))


@operation("gradient")
def gradient(case: Case) -> None:
    source, shape = case.dtype(), tuple(extent + 1 for extent in case.shape(1, 4, most=20_000, empty=False))
    a, (axis, dim) = case.array(source, shape, draw.small if is_whole(source) else draw.finite), case.axis(len(shape))
    places = case.given(np.cumsum(case.values.integers(1, 4, shape[axis]))) if case.chance() else None
    value = np.gradient(precise(a.value), places.value if places else 0.5, axis=axis)
    want = close(value, rules.float_of(source), 4 * largest(a.value))
    case.returns(case.call(a, {"dim": dim, "spacing": places or 0.5}), want)


@operation("interp")
def interp(case: Case) -> None:
    dtype, count = case.dtype(FLOATS), case.pick([2, 3, 20])
    x = case.array(dtype, case.shape(), case.pick([draw.small, draw.moderate]))
    xs, ys = case.given(convert(np.arange(count) - 2, dtype)), case.array(dtype, (count,), draw.finite)
    options: Any = case.pick([{}, {"left": -1.0, "right": 7.0}])
    value = np.interp(*(convert(each.value, FLOAT64) for each in (x, xs, ys)), **options)  # type: ignore[call-overload]
    case.returns(case.call(x, xs, ys, options), close(value, dtype, largest(ys.value)))


@operation("bartlett blackman hamming hann kaiser")
def window(case: Case) -> None:
    name, dtype, length = case.identity.operation, case.dtype(FLOATS), case.pick([0, 1, 2, 5, 64, 1001])
    beta, periodic = [case.pick([0, 5, 14, 100])] * (name == "kaiser"), length > 1 and case.chance()
    value = getattr(np, name.replace("hann", "hanning"))(length + periodic, *beta)[:length]
    case.returns(case.call(length, *beta, {"dtype": dtype.name, "periodic": periodic}), close(value, dtype, 16))


def resampling(extent: int, count: int, method: str) -> Array:
    """The matrix of weights, which antialiases as JAX and Pillow do."""
    centres = (np.arange(count) + 0.5) * extent / count
    if method == "nearest":
        return np.eye(extent)[(2 * np.arange(count) + 1) * extent // (2 * count)]
    x = np.abs(np.arange(extent) + 0.5 - centres[:, None]) / max(extent / count, 1)
    cubic = np.select([x < 1, x < 2], [np.polyval([1.5, -2.5, 0, 1], x), np.polyval([-0.5, 2.5, -4, 2], x)])
    weights = cubic if method == "cubic" else np.maximum(1 - x, 0)
    return np.asarray(weights / weights.sum(1, keepdims=True))


@operation("resize")
def resize(case: Case) -> None:
    dtype, method = case.dtype(FLOATS), case.pick(["nearest", "linear", "cubic"])
    a = case.array(dtype, case.shape(1, 4, most=600, empty=False), draw.finite)
    value, counts = precise(a.value), [case.pick([1, 2, 7, 30]) for _ in range(case.integer(1, min(a.value.ndim, 3)))]
    for axis, count in enumerate(counts):
        value = np.moveaxis(np.tensordot(resampling(value.shape[axis], count, method), value, (1, axis)), 0, axis)
    case.returns(case.call(a, counts, {"method": method}), close(value, dtype, largest(a.value)))
