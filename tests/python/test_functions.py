"""Each expression gives what it gives in NumPy: values, shapes and types."""

import itertools

import lazuli as lz
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore")
TYPES = ["?", "i1", "u1", "i2", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


def operand(seed, dtype, shape=(3, 4)):
    random = np.random.default_rng(seed)
    x = random.integers(1, 40, shape) / 4 - (0 if dtype[0] == "u" else 3)
    return (x + 1j * random.integers(-3, 3, shape) if dtype[0] == "c" else x).astype(dtype)


def assert_same(ours, theirs):
    if isinstance(theirs, tuple | list):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
        return
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if theirs.dtype.kind in "fc":
        bound = 40 * np.finfo(theirs.dtype).eps
        size = np.nan_to_num(abs(theirs), posinf=0).max(initial=0)
        np.testing.assert_allclose(ours, theirs, bound, bound * size)
    else:
        np.testing.assert_array_equal(ours, theirs)


def both(expression, **arrays):
    ours = eval(expression, {"np": lz} | {name: lz.asarray(x) for name, x in arrays.items()})
    return ours, eval(expression, {"np": np} | arrays)


@pytest.mark.parametrize("first", TYPES)
def test_promotes_as_numpy_does(first):
    a = operand(1, first)
    for second, op in itertools.product(TYPES, ["a + b", "a / b", "a == b", "np.where(a, a, b)"]):
        b = operand(2, second)
        ours, theirs = both(op, a=a, b=b)
        assert ours.dtype == theirs.dtype, (op, second)
    for number in ["True", "2", "0.1", "2j", "np.float32(0.1)", "np.int16(3)", "np.float64(0.1)"]:
        assert_same(*both(f"a * {number}", a=a))
        assert_same(*both(f"a[1, 2] * {number}", a=a))


EXPRESSIONS = """
a - b; a // b; a % b; a ** 2; -a; abs(a); a < b; divmod(a, 3); 2 ** abs(a); a @ b.T; 1 - a
np.exp(a); np.sqrt(a); np.arctan2(a, b); np.maximum(a, 1); np.sign(a); np.floor(a); np.square(a)
np.clip(a, 0, 2); a.clip(max=1); np.round(a / 3, 2); np.isclose(a, b); np.nan_to_num(a / b)
np.add.outer(a[0], b); np.add.reduce(a); np.multiply.accumulate(a, 1); np.logical_and(a, b); a.sum()
a.sum(0, keepdims=True); a.sum(dtype=np.float32); a.mean(1); a.std(); a.var(0, ddof=1)
a.max((0, 1)); a.argmin(1); a.argmax(); a.any(0); a.cumsum(); np.median(a, 0); np.nanmean(a / b)
np.percentile(a, 30); np.quantile(a, [0.1, 0.5], 1); np.average(a, 0, abs(b) + 1); np.cov(a)
np.histogram(a, 4); np.diff(a, prepend=0); np.gradient(a); np.interp(a, [0, 1, 5], [3, 1, 2])
np.convolve(a[0], b[0], "same"); np.count_nonzero(a, 1); np.bincount(abs(a[0]).astype(int))
a.T.reshape(2, -1); a.ravel("F"); np.moveaxis(a[None], 0, -1); np.flip(a); np.squeeze(a[:1])
np.split(a, 2, 1); np.array_split(a, 3, 1); np.broadcast_arrays(a, b[0]); np.diagonal(a, 1)
np.concatenate([a, b], None); np.vstack([a, b[0]]); np.hstack([a, b]); np.column_stack([a, b[:, 0]])
np.stack([a, b], -1); np.roll(a, (1, 2), (0, 1)); np.roll(a, 5); np.tile(a, 2)
np.repeat(a, [1, 0, 2], 0); np.pad(a, 1); np.pad(a, (1, 2), "wrap"); np.tril(a); np.diag(a[0])
np.take(a, [[1, -1]]); np.nonzero(a); np.sort(a, 0); np.argsort(a, kind="stable")
np.unique(a, True, True, True); np.searchsorted([0, 2, 4], a); a[a > 0]; a[[0, 2], 1:]; a[..., [1]]
a[True]; a[[]]; a.flat[5:9]; np.array([a[0, 0], 1.5, b[1, 1]]); np.dot(a, b[0]); np.outer(a, b)
np.inner(a, b); np.tensordot(a, b); np.einsum("ij,kj", a, b); a.trace()
np.cross(a[:, :3], b[:, :3]); np.linalg.norm(a); np.linalg.norm(a, 1); np.linalg.norm(a, axis=0)
np.linalg.solve(a[:, :3] + np.eye(3, dtype=a.dtype) * 20, b); np.linalg.svd(a, compute_uv=False)
np.linalg.eigvalsh(a @ a.T); np.linalg.pinv(a); np.linalg.lstsq(a.T, b[0])[:2]
np.linalg.det(a[:, 1:]); np.fft.fft(a, 5); np.fft.rfft2(a); np.fft.irfftn(np.fft.rfftn(a))
np.fft.fftshift(a); np.fft.fftfreq(5); np.zeros_like(a); np.full((2, 3), 7); np.arange(2, 9, 3)
np.arange(0.1, 2, 0.3); np.linspace(-1, 2, 7); np.eye(2, 3, 1); np.meshgrid(a[0], b[:, 0])
a.astype(np.int8); np.ones(3, int); np.ndarray((2,)).shape
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().replace("\n", "; ").split("; "))
def test_records_and_agrees(expression, without_numpy):
    for dtype in ("i8", "f4", "f8"):
        with without_numpy():
            ours, theirs = both(expression, a=operand(1, dtype), b=operand(2, dtype))
        assert_same(ours, theirs)


@pytest.mark.parametrize(
    "expression",
    [
        "np.polyfit(a[0], b[0], 1)",
        "np.sum(a, where=b > 0)",
        "np.sort(a * 1j)",
        "np.rollaxis(a, 1)",
        "np.mgrid[0:2, 0:3] + 1",
        "np.gcd.reduce(a.astype(int))",
        "np.random.default_rng(3).normal(size=3) * a[:, 0]",
        "np.linalg.cond(a)",
    ],
)
def test_what_it_lacks_runs_in_numpy_and_the_profiler_says_so(expression):
    with lz.Profiler() as profiler:
        ours, theirs = both(expression, a=operand(1, "f8"), b=operand(2, "f8"))
    assert isinstance(ours, lz.ndarray)
    assert "numpy" in {event.category for event in profiler.events()}
    assert_same(ours, theirs)


def test_numpys_own_functions_stay_lazy():
    x = lz.asarray(np.arange(6.0))
    before = lz.stats().kernels_launched
    y = np.linalg.norm(np.concatenate([np.ones(6) + x, np.add.outer(x, x)[0]]))
    assert lz.stats().kernels_launched == before
    assert float(y) == pytest.approx(146**0.5)
    assert isinstance(np.trapezoid(x), lz.ndarray)


def test_integers_compare_exactly():
    large, signed = lz.asarray([2**63, 2**62 + 1], "u8"), lz.asarray([-1, 2**62])
    assert (large > signed).tolist() == [True, True]
    assert (signed >= large).tolist() == [False, False]
    assert (lz.asarray([1, 255], "u1") < 300).all() and (signed != 10**30).all()


def test_prints_as_numpy_does():
    x = np.arange(6).reshape(2, 3) / 7
    ours = lz.asarray(x)
    assert (str(ours), repr(ours), f"{ours[1, 1]:.3f}", str(ours.sum())) == (
        str(x),
        repr(x),
        f"{x[1, 1]:.3f}",
        str(x.sum()),
    )


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("x[3]", IndexError),
        ("x[0, 0, 0]", IndexError),
        ("x[[0, 7]]", IndexError),
        ("x[0.5]", IndexError),
        ("x[x[0] > 0]", IndexError),
        ("x + lz.ones(5)", ValueError),
        ("x[0] = lz.ones(5)", ValueError),
        ("x.reshape(5)", ValueError),
        ("x.sum(2)", np.exceptions.AxisError),
        ("bool(x)", ValueError),
        ("x & x", TypeError),
        ("x + 'text'", TypeError),
        ("y = x.astype(int); y += 0.5", TypeError),
        ("x.astype('u1') + 256", OverflowError),
        ("lz.linalg.inv(x[:, :3])", np.linalg.LinAlgError),
        ("lz.load('no such file.npy')", FileNotFoundError),
        ("lz.compile(lambda a: a if a.sum() > 0 else -a)(x)", TypeError),
        ("lz.no_such_name", AttributeError),
    ],
)
def test_errors_are_pythons(statement, error):
    with pytest.raises(error):
        exec(statement, {"lz": lz, "x": lz.ones((3, 4))})


def test_an_error_names_the_users_line():
    with pytest.raises(ValueError, match=r"test_functions\.py:\d+"):
        lz.concatenate([lz.ones((2, 2)), lz.ones(3)])
