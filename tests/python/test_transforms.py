import collections
import gc
import weakref

import lazuli as lz
import numpy as np
import pytest

Point = collections.namedtuple("Point", "x y")


def test_compile_traces_once_for_each_signature():
    traces = []

    @lz.compile
    def step(state, rate, repeats=1):
        traces.append(repeats)
        return {"point": Point(state["x"] * rate * repeats, None), "name": "step"}

    x = lz.ones(3, "f4")
    for rate in (0.5, 0.25):
        result = step({"x": x}, rate)
        assert result["point"].x.dtype == lz.float32 and result["point"].x.tolist() == [rate] * 3
    assert step({"x": np.ones(3, "f4")}, 2.0, repeats=3)["point"].x.tolist() == [6] * 3
    assert (traces, result["name"], result["point"].y) == ([1, 3], "step", None)


def test_compile_passes_writes_on():
    @lz.compile
    def smooth(u, scale):
        u[1:-1] = (u[:-2] + u[2:]) * scale

    grid, plain = lz.asarray([[1.0, 0, 3], [2, 0, 4]]), np.array([1.0, 0, 1])
    for row in (*grid, plain):
        smooth(row, 0.5)
    assert (grid.tolist(), plain.tolist()) == ([[1, 2, 3], [2, 3, 4]], [1, 1, 1])
    with pytest.raises(ValueError, match="shares its memory"):
        smooth(grid[0], grid[0, :1])


def test_a_trace_loses_no_write():
    outside = lz.zeros(3)

    def captures(x):
        outside[0] = 1
        return x.sum()

    def changes(x):
        x[0] = 1
        return x.sum()

    def picks(i, a):
        a[i][0] = 1
        return a

    with pytest.raises(ValueError, match="outside"):
        lz.compile(captures)(lz.ones(3))
    with pytest.raises(ValueError, match="its argument"):
        lz.grad(changes)(lz.ones(3))
    with pytest.raises(ValueError, match="one index"):
        lz.fori_loop(0, 2, picks, lz.zeros((2, 2)))


def test_a_compiled_function_is_collected():
    def make():
        own = lz.compile(lambda x: x + len([own]))
        own(lz.ones(2))
        return weakref.ref(own)

    reference = make()
    gc.collect()
    assert reference() is None


def test_derivatives_and_batches():
    x = lz.asarray([1.0, 2.0])
    (loss, more), (of_x, of_scale) = lz.value_and_grad(
        lambda a, s: ((a**3).sum() * s, a + 1), (0, 1)
    )(x, 2.0)
    assert (float(loss), more.tolist(), of_x.tolist(), float(of_scale)) == (18, [2, 3], [6, 24], 9)
    assert float(lz.grad(lz.grad(lambda t: t**3))(2.0)) == 12
    assert lz.jvp(lambda p: p["a"] * p["b"], {"a": x, "b": x}, {"b": x * 0, "a": x})[
        1
    ].tolist() == [1, 4]
    assert lz.vjp(lambda a: (a * a, a), x, (x, x))[1].tolist() == [3, 10]
    assert lz.vmap(lambda row, w: row @ w, (1, None))(
        lz.asarray([[1.0, 2, 3], [4, 5, 6]]), x
    ).tolist() == [9, 12, 15]
    doubled = lz.custom_vjp(lambda a: a, lambda a, y, g: 2 * g)
    assert lz.grad(lambda a: (lz.checkpoint(doubled)(a) * lz.stop_gradient(a)).sum())(
        x
    ).tolist() == [2, 4]


def test_loops_and_branches():
    def fill(i, state):
        state["squares"][i] += i * i * 0.5
        return state

    squares = lz.fori_loop(1, 4, fill, {"squares": lz.zeros(4, "f4")})["squares"]
    assert (squares.tolist(), squares.dtype) == ([0, 0.5, 2, 4.5], lz.float32)
    total, rows = lz.scan(lambda s, i: (s + i, {"before": s}), 0, 4)
    assert (int(total), rows["before"].tolist()) == (6, [0, 0, 1, 3])
    assert [
        int(x) for x in lz.while_loop(lambda s: s[0] < 100, lambda s: (s[0] * 3, s[1] + 1), (1, 0))
    ] == [243, 5]
    chosen = lz.compile(
        lambda x: lz.cond(
            x.sum() > 0, lambda a: {"p": a, "q": -a}, lambda a: {"q": a, "p": a * 0}, x
        )
    )
    assert [chosen(lz.asarray([v]))["p"].item() for v in (2.0, -2.0)] == [2, 0]
    with pytest.raises(TypeError, match="next state"):
        lz.fori_loop(0, 2, lambda i, s: (s, s), lz.zeros(2))


def test_an_exception_passes_through_a_trace():
    def fails(x):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        lz.compile(lz.vmap(lz.grad(fails)))(lz.ones((2, 2)))
    a = lz.zeros(2)
    a[0] = 1
    assert a.tolist() == [1, 0]


def test_compile_loses_no_update_of_a_total_or_a_dict():
    @lz.compile
    def add(total, x):
        total += x.sum()

    def replaces(weights):
        weights["w"] = weights["w"] - 1

    total, scalar = lz.zeros(()), lz.zeros(1)[0]
    add(total, lz.ones(3))
    add(scalar, lz.ones(3))
    assert (float(total), float(scalar)) == (3, 0)
    with pytest.raises(ValueError, match="return it"):
        lz.compile(replaces)({"w": lz.ones(2)})
