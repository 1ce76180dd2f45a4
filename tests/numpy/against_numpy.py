"""Compares lazuli's results with NumPy's. docs/numpy.md lists the differences that are meant."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special

Array = np.ndarray[Any, Any]


def read(fields: dict[str, Any]) -> Array:
    return np.frombuffer(bytes(fields["bytes"]), fields["dtype"]).reshape(fields["shape"])


def assigned(array: Array, index: Any, values: Array) -> Array:
    result = array.copy()
    result[index] = values
    return result


def at(ufunc: np.ufunc, array: Array, index: list[int], values: Array) -> Array:
    result = array.copy()
    ufunc.at(result, index, values)
    return result


def regular(a: Array) -> Array:
    return np.asarray(a * 1.0 + 6 * np.eye(a.shape[-1], dtype=a.dtype))


NAMES = {
    "np": np,
    "special": special,
    "linalg": linalg,
    "assigned": assigned,
    "at": at,
    "some": np.array([2, -3, 2]),
    "regular": regular,
    "hermitian": lambda a: a * 1.0 @ a.mT.conj() + np.eye(a.shape[-1], dtype=a.dtype),
    "tall": lambda a: regular(a)[..., :3],
}


def saturated(array: Array, dtype: np.dtype[Any]) -> Array:
    limits = np.iinfo(dtype)
    whole = [int(x) for x in np.nan_to_num(array.astype(np.float64)).flat]
    return np.array([min(max(x, limits.min), limits.max) for x in whole], dtype).reshape(
        array.shape
    )


@dataclass
class Case:
    expression: str
    a: Array
    b: Array
    ours: Array | None
    error: str
    is_rough: bool

    def numpy(self, expression: str = "", dtype: Any = None) -> Array | None:
        a, b = (x.astype(dtype or x.dtype) for x in (self.a, self.b))
        try:
            return np.asarray(eval(expression or self.expression, NAMES | {"a": a, "b": b}))
        except (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError):
            return None

    def difference(self, theirs: Array | None, *, zeros: bool = True) -> str | None:
        ours = self.ours
        if ours is None or theirs is None:
            return None if ours is theirs else self.error or "NumPy refuses"
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
        same = ours == theirs
        if ours.dtype.kind == "c" or (self.is_rough and ours.dtype.kind == "f"):
            sizes = np.nan_to_num(np.abs(theirs), posinf=0)
            size = 8 * sizes.max(initial=0) if self.is_rough else sizes
            same |= np.abs(ours - theirs) <= 8 * np.finfo(ours.dtype).eps * size
            same |= np.isnan(ours) & np.isnan(theirs)
        elif ours.dtype.kind == "f":
            limits = np.finfo(ours.dtype)
            # The last step of these cancels.
            unit = limits.eps if self.has("logsumexp|digamma") else limits.smallest_subnormal
            same = np.isclose(ours, theirs, 8 * limits.eps, 8 * unit, equal_nan=True)
            same &= ~(zeros & (ours == theirs) & (np.signbit(ours) != np.signbit(theirs)))
        if same.all():
            return None
        first = tuple(np.argwhere(~same)[0].tolist())
        return f"{ours[first]}, not {theirs[first]}, at {first}"

    def equals(self, theirs: Array | None, *, zeros: bool = True) -> bool:
        return theirs is not None and self.difference(theirs, zeros=zeros) is None

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.expression) is not None

    @property
    def kinds(self) -> set[str]:
        return {self.a.dtype.kind, self.b.dtype.kind}


def in_the_float_type(case: Case) -> bool:
    floats = [x.dtype for x in (case.a, case.b) if x.dtype.kind in "fc"]
    return len(floats) < 2 and case.equals(case.numpy(dtype=[*floats, np.float32][0]))


def on_bools(case: Case) -> bool:
    if case.kinds != {"b"}:
        return False
    if case.has(r"square|round|\*\* 2"):
        return np.array_equal(case.ours if case.ours is not None else [], case.a)
    if case.has("arange"):
        return case.equals(np.arange(2, 11, 3).astype(bool))
    return "it cannot take bool" in case.error


def as_c_has_it(case: Case) -> bool:
    """A special function, which SciPy computes in float32 or wider."""
    is_real = case.has("special") and case.a.dtype.kind == "f"
    theirs = case.numpy(dtype=np.result_type(case.a, np.float32)) if is_real else None
    if theirs is not None and case.has("gammaln"):
        is_tiny = np.abs(case.a) < np.finfo(np.float64).smallest_normal  # SciPy overflows there.
        theirs = np.where(is_tiny, -np.log(np.abs(case.a)), theirs)
        theirs = np.where(np.isinf(case.a), np.inf, theirs)
    if theirs is not None and case.has("erfinv"):
        theirs = np.copysign(theirs, case.a)
    return theirs is not None and case.equals(theirs.astype(case.a.dtype))


def in_its_own_precision(case: Case) -> bool:
    theirs = case.numpy() if case.has("quantile|cov|interp") else None
    dtype = case.a.dtype if case.a.dtype.kind in "fc" else np.float32
    return theirs is not None and case.equals(theirs.astype(dtype))


def exponential(a: Array) -> Array:
    """By its series, in long double. SciPy's own errs by hundreds of ulp."""
    total = term = np.eye(a.shape[-1], dtype=np.longdouble)
    for k in range(1, 25):
        term = term @ a / (256 * k)
        total = total + term
    return np.linalg.matrix_power(total, 256).astype(a.dtype)


UNORDERED = "max|min|sort|[<>]|clip|median|histogram|logsumexp|special|relu"


def refuses_complex(case: Case) -> bool:
    if case.has("astype") and case.b.dtype.kind not in "bc":
        return "complex numbers do not convert" in case.error
    return case.has(UNORDERED) and "complex numbers" in case.error


TRUNCATED_POWER = "np.where(b < 0, (abs(a) == 1) * a ** (b & 1), a ** np.maximum(b, 0))"
# Each accepts a case only if it has the result that the difference should give.
MEANT: dict[str, Callable[[Case], bool]] = {
    "float types": in_the_float_type,
    "special functions": as_c_has_it,
    "NumPy widens float32": in_its_own_precision,
    "complex numbers": refuses_complex,
    "SciPy's expm": lambda c: c.has("expm") and c.equals(exponential(c.a * 3.0)),
    "sums of weights": lambda c: c.has("histogram") and c.equals(c.numpy(dtype=np.int64)),
    "quantiles of nothing": lambda c: (
        c.has("quantile") and c.a.size == 0 and c.ours is not None and np.isnan(c.ours).all().item()
    ),
    "bools": on_bools,
    "uint64 with a signed type": lambda c: c.kinds == {"i", "u"} and "no type holds" in c.error,
    "a number out of range": lambda c: c.has("< -1|== 300") and "does not fit" in c.error,
    "casts saturate": lambda c: (
        c.has("astype") and c.b.dtype.kind in "iu" and c.equals(saturated(c.a, c.b.dtype))
    ),
    "negative powers": lambda c: c.has("power") and c.equals(c.numpy(TRUNCATED_POWER)),
    "a power of 0.5": lambda c: (
        c.has(r"power\(a, 0.5") and c.equals(c.numpy("np.float_power(a, 0.5).astype(a.dtype)"))
    ),
    "signs of zero": lambda c: c.has("max|min|median|cumsum") and c.equals(c.numpy(), zeros=False),
}


def main() -> int:
    warnings.simplefilter("ignore")
    lines = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE).stdout.splitlines()
    counts: Counter[str] = Counter()
    for fields in map(json.loads, lines):
        ours = read(fields["result"]) if "result" in fields else None
        a, b = read(fields["a"]), read(fields["b"])
        case = Case(fields["expression"], a, b, ours, fields.get("error", ""), fields["rough"])
        found = case.difference(case.numpy())
        reasons = (name for name, explains in MEANT.items() if explains(case))
        reason = next(reasons, "unexplained") if found else "the same"
        if reason == "unexplained":
            print(f"{case.expression} on {a.dtype}{a.shape} and {b.dtype}: {found}")
        counts[reason] += 1
    print(f"{len(lines)} cases: {dict(counts)}")
    return int(counts["unexplained"] > 0 or not lines)


if __name__ == "__main__":
    sys.exit(main())
