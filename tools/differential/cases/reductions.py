"""Reductions and scans."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import draw, rules
from ..case import Case, Input, operation
from ..check import (
    DOUBLE_SPREAD_EPSILONS,
    FUNCTION_ULPS,
    PRODUCT_EPSILONS,
    SUM_EPSILONS,
    Want,
    accumulated,
    exact,
    magnitude,
)
from ..rules import ALL, FLOAT32, INTEGERS, REALS, Array, DType, Shape, convert, is_whole, native, precise
from .views import some_axes

FACTORS = 12


@dataclass(frozen=True)
class Reach:
    """What a reduction covers. With no `how`, it gives a Lua value."""

    shape: Shape
    axes: tuple[int, ...]
    keepdims: bool
    how: Any

    @property
    def count(self) -> int:
        return math.prod(self.shape[axis] for axis in self.axes)

    def of(self, function: Any, values: Array, **options: Any) -> Array:
        return np.asarray(function(values, axis=self.axes, keepdims=self.keepdims, **options))

    def widened(self, dtype: DType) -> DType:
        """A Lua value keeps the digits of a float64."""
        if self.how is not None or is_whole(dtype):
            return dtype
        return np.dtype(complex if dtype.kind == "c" else float)

    def want(self, want: Want) -> Want:
        return want.as_lua(self.how is None)


def draw_reach(case: Case, *, most: int = 2**40, empty: bool = True, **options: Any) -> Reach:
    shape = case.shape(most=most, empty=empty)
    axes, dims = some_axes(case, list(range(len(shape))), len(shape))
    if not isinstance(dims, list) and not options and case.chance(0.7):
        return Reach(shape, axes, False, dims)
    keepdims = case.chance(0.4)
    return Reach(shape, axes, keepdims, {"dims": dims, "keepdims": keepdims or None, **options})


def factors(count: int) -> draw.Flavour:
    """Values of which about FACTORS in `count` are not 1 or -1, so that a product of `count` stays in range."""

    def flavour(rng: draw.Random, dtype: DType, shape: Shape) -> Array:
        if is_whole(dtype):
            values = draw.finite(rng, dtype, shape)
            return values | np.ones((), dtype) if dtype.kind != "b" and rng.random() < 0.8 else values
        turn = rng.uniform(0, 7, shape) * (1j if dtype.kind == "c" else 0)
        others = np.where(rng.random(shape) < FACTORS / (count + 1), np.exp(rng.uniform(-0.5, 0.5, shape) + turn), 1)
        return convert(others * rng.choice([-1, 1], shape), dtype)

    return flavour


def combined(function: Any, x: Array, **options: Any) -> Want:
    """A sum or a product, whole or running."""
    if is_whole(x.dtype):
        return exact(function(x, **options))
    value = function(precise(x), **options)
    if function in (np.prod, np.cumprod):
        return accumulated(value, x.dtype, np.abs(value), PRODUCT_EPSILONS)
    return accumulated(value, x.dtype, function(magnitude(x), **options))


@operation("sum prod")
def totalled(case: Case) -> None:
    name, reach = case.identity.operation, draw_reach(case)
    a = case.array(case.dtype(), reach.shape, factors(reach.count) if name == "prod" else draw.moderate)
    x = convert(a.value, reach.widened(a.value.dtype))
    want = combined(getattr(np, name), x, axis=reach.axes, keepdims=reach.keepdims)
    case.returns(case.call(a, reach.how), reach.want(want))


@operation("mean var std")
def averaged(case: Case) -> None:
    name, source = case.identity.operation, case.dtype()
    options: Any = {"correction": 1} if name != "mean" and case.chance(0.3) else {}
    reach = draw_reach(case, **options)
    a = case.array(source, reach.shape, draw.moderate)
    x, dtype = precise(a.value), reach.widened(rules.float_of(source))
    value = reach.of(getattr(np, name), x, **options)
    if name == "mean":
        if dtype.kind == "c":  # NumPy's complex division by the count spreads a NaN or an infinity to the other part.
            value.real, value.imag = reach.of(np.mean, x.real), reach.of(np.mean, x.imag)
        want = accumulated(value, dtype, reach.of(np.mean, magnitude(x)))
    else:
        # The error that a relative change of one epsilon in each element would make.
        spread, size = reach.of(np.std, x, **options), np.sqrt(reach.of(np.mean, np.abs(x) ** 2))
        real = rules.real_dtype(dtype)
        epsilons = DOUBLE_SPREAD_EPSILONS if real == rules.FLOAT64 else SUM_EPSILONS
        want = accumulated(value, real, size * (2 * spread if name == "var" else 1), epsilons)
    case.returns(case.call(a, reach.how), reach.want(want))


@operation("any all count_nonzero")
def counted(case: Case) -> None:
    reach = draw_reach(case)
    values = draw.wild(case.values, case.dtype(), reach.shape)
    a = case.given(np.where(draw.small(case.values, rules.BOOL, reach.shape), values, np.zeros_like(values)))
    want = reach.of(getattr(np, case.identity.operation), native(a.value) != 0)
    case.returns(case.call(a, reach.how), reach.want(exact(want)))


def locate(function: Any, x: Array, reach: Reach) -> tuple[Array, Array]:
    """The element that NumPy's argmin or argmax picks over several axes, and its row-major place among them, from 1."""
    kept = [axis for axis in range(x.ndim) if axis not in reach.axes]
    lanes = x.transpose(kept + sorted(reach.axes)).reshape([x.shape[axis] for axis in kept] + [reach.count])
    found = function(lanes, axis=-1, keepdims=True)
    shape = reach.of(np.any, x).shape
    return np.take_along_axis(lanes, found, -1).reshape(shape), (found + 1).reshape(shape)


def one_kind_of_nan(rng: draw.Random, dtype: DType, shape: Shape) -> Array:
    """Complex NaNs can differ in their other part, and `min` and `max` may give any of them."""
    values = draw.wild(rng, dtype, shape)
    return np.where(np.isnan(values), dtype.type(complex(1, np.nan)), values) if dtype.kind == "c" else values


@operation("min max argmin argmax findmin findmax")
def extreme(case: Case) -> None:
    name, reach = case.identity.operation, draw_reach(case)
    a = case.array(case.dtype(), reach.shape, one_kind_of_nan if name in ("min", "max") else draw.wild)
    if reach.count == 0:
        case.refuses(case.call(a, reach.how))
        return
    x, which = native(a.value), name[-3:]
    element, place = locate(getattr(np, "arg" + which), x, reach)
    extremes = reach.of(getattr(np, which), x) if name == which else element
    value, index = exact(convert(extremes, a.value.dtype), signed_zeros=False), exact(place)
    wanted = {"": [value], "arg": [index], "find": [value, index]}[name[:-3]]
    case.returns(case.call(a, reach.how), *map(reach.want, wanted))


def draw_operator(case: Case, dtype: DType) -> tuple[str, Any, int]:
    """A CUDA expression, NumPy's function for it, and its identity."""
    choices = [("a > b ? a : b", np.maximum, -4 if dtype.kind != "u" else 0), ("a + b", np.add, 0)]
    return case.pick(choices + [("a ^ b", np.bitwise_xor, 0)] * (dtype in INTEGERS))


def draw_scanned(case: Case, dtype: DType, flavour_for: Any) -> tuple[Input, int | None, int | None]:
    """An input, with the axis and the dimension to scan it along: None for flat."""
    shape = case.shape()
    axis, dim = case.axis(len(shape)) if shape and case.chance(0.75) else (None, None)
    return case.array(dtype, shape, flavour_for(math.prod(shape) if axis is None else shape[axis])), axis, dim


CUSTOM_DTYPES = [*INTEGERS, FLOAT32, rules.FLOAT64]


@operation("reduce")
def reduced(case: Case) -> None:
    dtype, reach = case.dtype(CUSTOM_DTYPES), draw_reach(case)
    a, (code, function, identity) = case.array(dtype, reach.shape, draw.small), draw_operator(case, dtype)
    want = exact(reach.of(function.reduce, a.value, dtype=dtype, initial=identity), signed_zeros=False)
    case.returns(case.call(a, code, identity, reach.how), reach.want(want))


@operation("accumulate")
def accumulate(case: Case) -> None:
    dtype = case.dtype(CUSTOM_DTYPES)
    a, axis, dim = draw_scanned(case, dtype, lambda _: draw.small)
    code, function, _ = draw_operator(case, dtype)
    x = a.value.ravel() if axis is None else a.value
    if case.chance(0.3):  # Associative but not commutative: the last value that is not zero.
        places = np.indices(x.shape)[axis or 0] * (x != 0)
        code, value = "b != 0 ? b : a", np.take_along_axis(x, np.maximum.accumulate(places, axis or 0), axis or 0)
    else:
        value = function.accumulate(x, axis or 0, dtype)
    case.returns(case.call(a, code, dim), exact(value, signed_zeros=False))


@operation("cumsum cumprod")
def running(case: Case) -> None:
    name = case.identity.operation
    a, axis, dim = draw_scanned(case, case.dtype(ALL), factors if name == "cumprod" else lambda _: draw.moderate)
    case.returns(case.call(a, dim), combined(getattr(np, name), a.value, axis=axis))


@operation("softmax")
def softmax(case: Case) -> None:
    source, shape = case.dtype(REALS), case.shape(1)
    a = case.array(source, shape, draw.small if is_whole(source) else draw.moderate)
    axis, dim = case.axis(len(shape)) if case.chance(0.7) else (-1, None)
    x = precise(a.value)
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    value = np.exp(shifted) / np.exp(shifted).sum(axis, keepdims=True)
    # Rounding the exponent's argument costs in proportion to its size.
    scale = value * (FUNCTION_ULPS + SUM_EPSILONS + np.abs(np.nan_to_num(shifted, neginf=0)))
    case.returns(case.call(a, dim), accumulated(value, rules.float_of(source), scale, 1))
