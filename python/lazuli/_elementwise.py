"""Functions that work element by element."""

from __future__ import annotations

import math
from typing import Any

from lazuli import _core
from lazuli._core import functions, ndarray
from lazuli._fallback import like_numpy
from lazuli._links import part_of
from lazuli._types import READ_ONLY, ArrayLike, as_array, converted, finfo, iinfo, inexact
from lazuli._ufunc import ufunc

add = ufunc("add")
subtract = ufunc("subtract")
multiply = ufunc("multiply")
divide = true_divide = ufunc("divide")
maximum = ufunc("maximum")
minimum = ufunc("minimum")
bitwise_and = ufunc("bitwise_and")
bitwise_or = ufunc("bitwise_or")
bitwise_xor = ufunc("bitwise_xor")
right_shift = bitwise_right_shift = ufunc("right_shift")
left_shift = bitwise_left_shift = ufunc("left_shift")
equal = ufunc("equal")
not_equal = ufunc("not_equal")
less = ufunc("less")
less_equal = ufunc("less_equal")
greater = ufunc("greater")
greater_equal = ufunc("greater_equal")
logical_and = ufunc("logical_and")
logical_or = ufunc("logical_or")
logical_xor = ufunc("logical_xor")
logical_not = ufunc("logical_not")
remainder = mod = ufunc("remainder")
floor_divide = ufunc("floor_divide")
fmod = ufunc("fmod")
power = pow = ufunc("power")
copysign = ufunc("copysign")
hypot = ufunc("hypot")
logaddexp = ufunc("logaddexp")
arctan2 = atan2 = ufunc("arctan2")
nextafter = ufunc("nextafter")
negative = ufunc("negative")
positive = ufunc("positive")
absolute = abs = ufunc("absolute")
invert = bitwise_invert = bitwise_not = ufunc("invert")
sign = ufunc("sign")
floor = ufunc("floor")
ceil = ufunc("ceil")
trunc = ufunc("trunc")
rint = ufunc("rint")
conjugate = conj = ufunc("conjugate")
isnan = ufunc("isnan")
isinf = ufunc("isinf")
isfinite = ufunc("isfinite")
signbit = ufunc("signbit")
square = ufunc("square")
reciprocal = ufunc("reciprocal")
sqrt = ufunc("sqrt")
cbrt = ufunc("cbrt")
exp = ufunc("exp")
exp2 = ufunc("exp2")
expm1 = ufunc("expm1")
log = ufunc("log")
log2 = ufunc("log2")
log10 = ufunc("log10")
log1p = ufunc("log1p")
sin = ufunc("sin")
cos = ufunc("cos")
tan = ufunc("tan")
arcsin = asin = ufunc("arcsin")
arccos = acos = ufunc("arccos")
arctan = atan = ufunc("arctan")
sinh = ufunc("sinh")
cosh = ufunc("cosh")
tanh = ufunc("tanh")
arcsinh = asinh = ufunc("arcsinh")
arccosh = acosh = ufunc("arccosh")
arctanh = atanh = ufunc("arctanh")
erf = ufunc("erf")
erfc = ufunc("erfc")
erfinv = ufunc("erfinv")
lgamma = ufunc("lgamma")
digamma = ufunc("digamma")
rsqrt = ufunc("rsqrt")
relu = ufunc("relu")
sigmoid = ufunc("sigmoid")
gelu = ufunc("gelu")
silu = ufunc("silu")

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "allclose",
    "angle",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "around",
    "array_equal",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "clip",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "digamma",
    "divide",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "floor_divide",
    "fmod",
    "gelu",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "invert",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "nan_to_num",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "real",
    "reciprocal",
    "relu",
    "remainder",
    "right_shift",
    "rint",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "signbit",
    "silu",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
    "where",
]


@like_numpy
def where(condition: ArrayLike, x1: ArrayLike = None, x2: ArrayLike = None, /) -> Any:
    """`x1` where the condition holds, and else `x2`. Without those, its `nonzero`."""
    if x1 is None and x2 is None:
        return as_array(condition).nonzero()
    return _core.where(condition, x1, x2)


@like_numpy
def clip(
    a: ArrayLike,
    /,
    min: ArrayLike = None,
    max: ArrayLike = None,
    *,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
) -> ndarray:
    """`a`, brought within the bounds that are given."""
    x = given = as_array(a)
    low, high = a_min if min is None else min, a_max if max is None else max
    is_whole = x.dtype.kind in "iu"
    if low is not None and not (is_whole and type(low) is int and low <= iinfo(given).min):
        x = maximum(x, low)
    if high is not None and not (is_whole and type(high) is int and high >= iinfo(given).max):
        x = minimum(x, high)
    return x.copy() if x is given else x


@like_numpy
def round(a: ArrayLike, decimals: int = 0) -> ndarray:
    """To so many decimals, and halves to the even number."""
    x = as_array(a)
    if x.dtype.kind in "iu" and decimals >= 0:
        return +x
    if x.dtype.kind == "c":
        return functions.complex(round(x.real, decimals), round(x.imag, decimals))
    if decimals == 0:
        return rint(x)
    scale = 10.0 ** math.fabs(decimals)
    return converted(rint(x * scale) / scale if decimals > 0 else rint(x / scale) * scale, x.dtype)


around = round


def real(val: ArrayLike) -> ndarray:
    """A view of the real parts."""
    x = as_array(val)
    return part_of(x, "real") if x.dtype.kind == "c" else x


def imag(val: ArrayLike) -> ndarray:
    """A view of the imaginary parts. For real numbers they are read-only zeros."""
    x = as_array(val)
    if x.dtype.kind == "c":
        return part_of(x, "imag")
    zeros = _core.kernels["imag"][1](x)
    if zeros.ndim > 0:
        zeros._access = READ_ONLY
    return zeros


@like_numpy
def angle(z: ArrayLike) -> ndarray:
    """The argument of complex numbers."""
    x = inexact(z)
    return arctan2(x.imag, x.real)


@like_numpy
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> ndarray:
    """Whether `a` is within `atol + rtol * abs(b)` of `b`."""
    x, y = as_array(a), b if type(b) in (int, float, complex) else inexact(b)
    close: ndarray = (absolute(x - y * 1.0) <= atol + rtol * y.__abs__()) & isfinite(y) | (x == y)
    return close | isnan(x) & isnan(y) if equal_nan else close


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> bool:
    """Evaluates whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@like_numpy
def array_equal(a1: ArrayLike, a2: ArrayLike) -> bool:
    """Evaluates whether the shapes and all elements are equal."""
    x, y = as_array(a1), as_array(a2)
    return x.shape == y.shape and bool((x == y).all())


@like_numpy
def nan_to_num(
    x: ArrayLike, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> ndarray:
    """With numbers for NaN and the infinities."""
    y = as_array(x)
    if y.dtype.kind != "f":
        raise TypeError("only NumPy takes this type")
    high = float(finfo(y).max) if posinf is None else posinf
    low = float(finfo(y).min) if neginf is None else neginf
    return _core.where(
        isnan(y), nan, _core.where(y == math.inf, high, _core.where(y == -math.inf, low, y))
    )
