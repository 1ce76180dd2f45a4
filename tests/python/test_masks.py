"""`x[mask]`, whose elements are only picked when something needs their number."""

import lazuli as lz
import numpy as np
import pytest

X = np.linspace(-3, 3, 600).reshape(20, 30)
FUSED = [
    "x[x > 0] += 1",
    "x[x > x.mean()] = x[x > x.mean()] * 2",
    "x[x[:, 0] > 0] += y[0]",
    "x[x > 0] = np.sqrt(x[x > 0]) * 2",
    "m = abs(x) < 2; x[m] = x[m] ** 2 + y[m] / x.max()",
    "m = x.sum(1) > 0; x[m] *= -y[m]",
    "v = x.T[1:]; v[v < y.T[1:]] -= 0.5",
]


def run(statement, module, x):
    exec(statement, {"np": module, "x": x, "y": module.asarray(X[::-1].copy())})
    return x


@pytest.mark.parametrize("statement", FUSED)
def test_a_part_that_goes_back_is_never_picked(statement):
    before = lz.stats().kernels_launched
    pending = run(statement, lz, lz.asarray(X))
    assert lz.stats().kernels_launched == before
    compiled = lz.compile(lambda x: run(statement, lz, x))(lz.asarray(X))
    for ours in (pending, compiled):
        np.testing.assert_allclose(ours, run(statement, np, X.copy()), 1e-14)


@pytest.mark.parametrize(
    "statement",
    [
        "x[x > 0] = x[x < 0]",
        "for m in (x.ravel() > 1, x.ravel() % 1 > 0.5): x.ravel()[np.flatnonzero(m)[1:]] -= 1",
        "x[x > 1] = x[x > 1][::-1]",
        "x[x > 1] = x[x > 1] - x[x > 1].mean()",
        "x[x > 1] = x[x > 1] * np.arange(200)",
        "m = x > 0; part = x[m]; m[...] = ~m; x[m] = part",
        "m = x > 0; part = x[m] + 1; x[...] = 0; x[m] = part",
        "m = x > 0; a = x[m]; b = a * 2; a[0] = 7; a += 1; x[m] = a - b",
        "m = x > 0; a = x[m]; same = a; a += 1; x[m] = same",
        "s = np.zeros(()); part = x[x > 0] + s; s += 5; x[x > 0] = part",
        "m = x > 0; p = x[m]\nfor _ in range(5000): p = p + 1\nx[m] = p",
        "i = x.astype(int); i[x > 0] = x[x > 0] * 2.5; x[...] = i",
    ],
)
def test_any_other_use_is_numpys(statement):
    np.testing.assert_allclose(
        run(statement, lz, lz.asarray(X)), run(statement, np, X.copy()), 0, 1e-10
    )


def test_masks_that_differ_in_a_traced_number_are_not_the_same():
    def f(x, low, high):
        x[x > low] = x[x > high]

    with pytest.raises(TypeError, match=r"size of x\[mask\]"):
        lz.compile(f)(lz.asarray(X), 1.0, 2.0)


def test_what_is_not_picked_does_not_spoil_a_gradient():
    def f(arguments):
        x, w = arguments
        y = x.copy()
        y[x > 0] = lz.log(x[x > 0]) * w
        return y.sum()

    dx, dw = lz.grad(f)((lz.asarray([-1.0, 0, 2]), lz.asarray(3.0)))
    assert dx.tolist() == [1, 1, 1.5] and float(dw) == pytest.approx(np.log(2))


def test_parts_that_wait_do_not_hold_all_their_sources():
    before, parts = lz.stats().live_bytes, []
    for i in range(100):
        large = lz.asarray(np.arange(1e5))
        parts.append(large[large == i])
    assert lz.stats().live_bytes - before < 12 * 800000
    assert [part.item() for part in parts] == list(range(100))


def test_a_part_belongs_to_the_scope_that_it_was_taken_in():
    x = lz.arange(4.0)
    outer, changed = x[x > 1], x[x > 1]
    with lz.ResourceScope() as scope:
        assert len(outer) == 2
        changed += x[1]
        kept, lost = scope.keep(x[x < 1]), x[x < 1]
    assert (outer.tolist(), changed.tolist(), kept.tolist()) == ([2, 3], [3, 4], [0])
    with pytest.raises(ValueError, match="closed"):
        lost.sum()
