"""What a case expects of a result, the tolerances, and the comparison."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .rules import BOOL, FLOAT32, Array, DType, convert, is_whole, limits, precise

# docs/numpy.md states these. An ulp is the spacing of the result's dtype at the true value.
FUNCTION_ULPS = 5
HALF_FUNCTION_ULPS = 1
COMPLEX_ULPS = 8
SUM_EPSILONS = 4
PRODUCT_EPSILONS = 32
FFT_EPSILONS = 8
DOUBLE_SPREAD_EPSILONS = 16  # One pass measures from an early element, which may lie far from the mean.

EXACT_IN_LUA = 2**53


@dataclass(frozen=True)
class Want:
    dtype: DType
    value: Array  # With a bound, it is in extended precision.
    bound: Array | None = None
    signed_zeros: bool = True
    in_lua: bool = False  # A Lua value or nested tables, and not an array.

    def as_lua(self, wanted: bool = True) -> "Want":
        return replace(self, in_lua=wanted)


def exact(value: Any, *, signed_zeros: bool = True) -> Want:
    value = np.array(value)
    return Want(value.dtype, value, signed_zeros=signed_zeros)


def magnitude(value: Array) -> Array:
    """Of the finite parts, so that one part of a complex number has a tolerance though the other is NaN."""
    return np.asarray(np.abs(np.nan_to_num(precise(value), posinf=0, neginf=0)))


def ulp(value: Array, dtype: DType) -> Array:
    size = np.maximum(magnitude(value), np.longdouble(float(limits(dtype).smallest_normal)))
    return np.asarray(np.ldexp(np.longdouble(float(limits(dtype).eps)), np.frexp(size)[1] - 1))


def near(value: Array, dtype: DType, sensitivity: Any = 1) -> Want:
    """For a library function's result. A complex one is measured by its modulus."""
    value = np.asarray(value)
    usual = COMPLEX_ULPS if dtype.kind == "c" else HALF_FUNCTION_ULPS if dtype.itemsize == 2 else FUNCTION_ULPS
    return Want(dtype, value, usual * sensitivity * ulp(value, dtype), signed_zeros=dtype.kind != "c")


def accumulated(value: Array, dtype: DType, scale: Array, epsilons: float = SUM_EPSILONS) -> Want:
    """For many terms whose magnitudes come to `scale`, combined in float32 or wider and then rounded."""
    value = np.asarray(value)
    epsilon = min(float(limits(dtype).eps), float(limits(FLOAT32).eps))
    return Want(dtype, value, ulp(value, dtype) + epsilons * epsilon * scale, signed_zeros=False)


def from_lua(got: Any, want: Want) -> Array:
    """Raises TypeError unless each element has the Lua type that the dtype calls for."""
    elements = np.array(got, dtype=object)
    for element in elements.flat:
        boxed = want.dtype.kind in "iu" and isinstance(element, int | float) and abs(element) > EXACT_IN_LUA
        kind = bool if want.dtype == BOOL else complex if want.dtype.kind == "c" else int if boxed else float
        if type(element) is not kind:
            raise TypeError(f"got {element!r} for a Lua value of {want.dtype}")
    if elements.size == 0 and elements.shape == want.value.shape[: elements.ndim]:
        elements = elements.reshape(want.value.shape)
    return elements.astype(want.dtype if is_whole(want.dtype) else complex if want.dtype.kind == "c" else float)


def matches(got: Array, rounded: Array, value: Array, want: Want) -> Array:
    """For real numbers, or for one part of complex ones."""
    same = (got == rounded) & ((np.signbit(got) == np.signbit(rounded)) | (not want.signed_zeros))
    same |= np.isnan(got) & np.isnan(rounded)
    if want.bound is None:
        return np.asarray(same)
    close = (np.abs(got - value) <= want.bound) & np.isfinite(value) & np.isfinite(got)
    return np.asarray(same | (close & ((got != 0) | (value != 0))))


def agreement(got: Array, want: Want) -> Array:
    if want.bound is None and is_whole(want.dtype):
        return np.asarray(got.view(np.uint8) == want.value if got.dtype == BOOL else got == want.value)
    wide, rounded, value = precise(got), precise(convert(want.value, want.dtype)), precise(want.value)
    if want.dtype.kind != "c":
        return matches(wide, rounded, value, want)
    if want.bound is not None:  # C leaves open the sign of a part whose other part is NaN.
        wide = np.where(np.isnan(value) & ((wide.real * value.real < 0) | (wide.imag * value.imag < 0)), -wide, wide)
    return np.asarray(
        matches(wide.real, rounded.real, value.real, want) & matches(wide.imag, rounded.imag, value.imag, want)
    )


def difference(got: Any, want: Any) -> str | None:
    """Says how a result is wrong, if it is. Anything but a `Want` stands for itself."""
    if not isinstance(want, Want):
        return None if not isinstance(got, np.ndarray) and got == want else f"got {got!r}, expected {want!r}"
    if isinstance(got, np.ndarray) == want.in_lua:
        return f"expected {'a Lua value' if want.in_lua else 'an array'}, got {type(got).__name__}"
    if want.in_lua:
        try:
            got = from_lua(got, want)
        except TypeError as problem:
            return str(problem)
    elif got.dtype != want.dtype:
        return f"the dtype is {got.dtype}, expected {want.dtype}"
    if got.shape != want.value.shape:
        return f"the shape is {got.shape}, expected {want.value.shape}"
    if got.dtype == want.value.dtype and got.tobytes() == want.value.tobytes():
        return None
    wrong = np.argwhere(~agreement(got, want))
    if len(wrong) == 0:
        return None
    at = tuple(wrong[0])
    slack = "" if want.bound is None else f" within {np.broadcast_to(want.bound, got.shape)[at]:.2g}"
    place = [int(i) + 1 for i in at]
    return f"{len(wrong)} of {got.size} differ; at {place} got {got[at]!s}, expected {want.value[at]!s}{slack}"
