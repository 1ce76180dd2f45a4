"""Assignment, in-place operators and views, against NumPy's."""

import concurrent.futures
import random

import lazuli as lz
import numpy as np
import pytest


def random_index(choose, shape):
    def part(size):
        ends = [choose.choice([None, choose.randint(-size - 1, size + 1)]) for _ in range(2)]
        if size and choose.random() < 0.3:
            return choose.randrange(-size, size)
        return slice(*ends, choose.choice([1, 1, 2, -1, -3]))

    index = [part(size) for size in shape[: choose.randint(0, len(shape))]]
    if choose.random() < 0.3:
        index.insert(choose.randint(0, len(index)), None)
    return (*index, ...)


def random_view(choose, x):
    """As source text, for both libraries."""
    kind = choose.randrange(6)
    if kind == 0:
        return f"x.transpose({choose.sample(range(x.ndim), x.ndim)})"
    if kind == 1 and x.size:
        side = choose.choice([n for n in range(1, x.size + 1) if x.size % n == 0])
        return f"x.reshape({side}, -1)"
    return f"x[{random_index(choose, x.shape)!r}]"


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("is_piecewise", [False, True])
def test_random_views_and_writes(seed, is_piecewise):
    choose = random.Random(seed)
    start = np.arange(120, dtype=choose.choice(["f8", "f4", "i4", "c16"])).reshape(4, 6, 5)
    pairs = [(lz.asarray(start), start)]
    for _ in range(100 * is_piecewise):
        pairs[0][0][0, 0, 0]
    for _ in range(12):
        first = choose.choice(pairs)
        for _ in range(choose.randint(1, 2)):
            view = random_view(choose, first[1])
            first = tuple(eval(view, {"x": x}) for x in first)
            pairs.append(first)
        statement = choose.choice(
            [
                "x += 1",
                "x[...] = 7",
                "x -= np.flip(x)",
                "x[...] = np.arange(x.size).reshape(x.shape)",
                "np.negative(x, out=x)",
                "x[x.real > 50] = 3",
                "x[x.real > 50] -= 9",
                "x.real[...] += 2",
                "x[...] = y.sum() * 0 + y.size",
            ]
        )
        other = choose.choice(pairs)
        for module, x, y in zip((lz, np), first, other, strict=True):
            exec(statement, {"np": module, "x": x, "y": y})
    for ours, theirs in pairs:
        np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)


def eliminate(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        a[i, i:] -= a[i, :i] @ a[:i, i:]
    return a


def test_a_loop_over_elements_launches_few_kernels():
    a = np.random.default_rng(0).random((60, 60)) + 60 * np.eye(60)
    before = lz.stats().kernels_launched
    ours = np.asarray(eliminate(lz.asarray(a)))
    assert lz.stats().kernels_launched - before < 200
    np.testing.assert_allclose(ours, eliminate(a), 1e-13, 1e-15)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "u8", "f4", "f8", "c8", "c16"])
def test_what_runs_at_once_has_the_bits_of_generated_code(dtype):
    whole = [0, 1, 3, 8, 63, 64, 127, -1, -3, -128, -(2**63)]
    edges = whole if dtype[0] in "iu" else [0, -0.0, 0.1, -3, 1e30, np.inf, np.nan]
    a, b = (lz.asarray(x.ravel().astype(dtype)) for x in np.meshgrid(edges, edges))
    ops = [lz.add, lz.subtract, lz.multiply, lz.divide, lz.equal, lambda x, y: x**2 - abs(y)]
    of_integers = [lz.right_shift, lz.left_shift, lz.floor_divide, lz.mod, lambda x, y: ~x]
    for op in ops + [lz.less] * (dtype[0] != "c") + of_integers * (dtype[0] in "iu"):
        one_by_one = [op(x, y).item() for x, y in zip(a, b, strict=True)]
        assert repr(one_by_one) == repr(op(a.copy(), b.copy()).tolist()), op


def test_a_loop_of_large_writes_reuses_its_plans_and_memory():
    a, b = lz.arange(1e5), lz.zeros(100000)

    def sweep(count):
        for _ in range(count):
            b[1:-1] = (a[:-2] + a[2:]) / 2
            a[1:-1] = b[1:-1]
        lz.eval(a, b)

    sweep(30)
    before = lz.stats()
    sweep(500)
    assert lz.stats().plans_built - before.plans_built <= 2
    assert lz.stats().live_bytes <= before.live_bytes + 800000
    assert float(a[500]) == 500


@pytest.mark.parametrize("reads", [0, 100])
def test_a_write_changes_nothing_that_was_taken_before_it(reads):
    a = lz.asarray(np.ones(20000))
    for _ in range(reads):
        a[0]
    element, copy, pending, lent = a[0], a.copy(), a * 2, np.asarray(a)
    total = same = a.sum()
    a[0] = 5
    total += 1
    assert [float(x) for x in (element, copy[0], pending[0], lent[0], same, a[0])] == [
        1,
        1,
        2,
        1,
        20000,
        5,
    ]


@pytest.mark.parametrize(
    "view",
    [
        "np.asarray(a)",
        "lz.broadcast_to(a, (2, 2, 2))",
        "a.diagonal()",
        "a.imag",
        "lz.lib.stride_tricks.as_strided(a, writeable=False)",
        "lz.lib.stride_tricks.as_strided(a, (3, 2), (8, 8))",
    ],
)
def test_a_write_that_would_be_lost_is_refused(view):
    with pytest.raises(ValueError, match="read-only"):
        eval(view, {"np": np, "lz": lz, "a": lz.ones((2, 2))})[0] = 1


def test_numpy_writes_to_our_arrays_and_we_to_its():
    ours, theirs = lz.zeros((2, 2)), np.zeros(2)
    np.fill_diagonal(ours, 3)
    np.add.at(ours, ([0, 0], [1, 1]), 1)
    np.heaviside(ours[0], 0, ours[1])
    ours.T.flat[0] = 9
    theirs += ours[0]
    np.sum(ours, axis=0, out=ours[1])
    assert (ours.tolist(), theirs.tolist()) == ([[9, 2], [10, 3]], [9, 2])


@pytest.mark.parametrize(
    "statement",
    [
        "r = list(range(8)); np.random.default_rng(0).shuffle(r)",
        "r = m.T.copy(); np.random.Generator(np.random.PCG64(0)).shuffle(r)",
        "r = [0] * m.argmax()",
        "r = np.zeros((2, 3), order='F'); r.ravel('F')[:] = m.ravel()",
        "np.asfortranarray(m.T)[0] = 9; np.diff(m, 0)[1] += 1; r = m",
        "r = np.prod(np.full(30, 10), out=np.zeros(())) > 1e29",
        "r = x = np.asarray(m[0, 1]); x += 5",
        "r = [np.shares_memory(m, m[1]), np.shares_memory(m[:, ::2], m[:, 1])]",
        "r = [m.T.ravel('K'), m.T.ravel('A'), m.flat == 1]",
        "np.clip(m, 1, 3, m); np.copyto(dst=m[0], src=7.0); r = m",
        "m.flat = [1, 2]; r = m",
        "z = m * 1j; v = z.imag[:, 1:]; v *= 2; z[0] += 5j; z.real[1] = v[0, 0]; r = [z, z.imag]",
        "z = m + 0j; z.imag += 1; z.T.real[::2] -= z.imag.T[1]; r = z",
        "d = m.diagonal(); m += 1; np.einsum('ii->i', m[:, 1:])[...] = d; r = m",
        "v = np.rot90(m[:, 1:]); m[0] = 9; v[1, 1] = -1; r = [m[:, 1:], v]",
        "m.view('i8')[0] += 1; r = m",
        "c = m[:, ::2]; r = np.lib.stride_tricks.as_strided(c, (2, 2), c.strides[::-1]); m += 1",
        "m[0, 0] = np.nan; np.nan_to_num(m, copy=False); m.byteswap(True); r = m.byteswap()",
        "r = np.median(m, overwrite_input=True)",
        "r = m.copy(); r.resize(2, 4)",
        "z = m + 1j; z.real.ravel()[0] = 9; np.ascontiguousarray(z.imag)[0] = 8; r = z",
        "z = m + 1j; z.real.reshape(-1)[0] = 9; z.T.imag.T.reshape(-1)[1] = 8; r = z",
        "np.rot90(m).reshape(-1).sort(); r = m.diagonal().ravel(); r += m[0, :2]",
        "r = [np.rot90(m[None], k, (2, 1)).ravel() for k in range(-1, 5)]",
        "r = np.lib.stride_tricks.sliding_window_view(m[0], 2).reshape(-1); r[0] = 7; m += 1",
        "np.einsum('ij->ji', m)[0] = 9; np.rollaxis(m[:, ::-1], 1)[0, 0] = 8; r = m",
        "z = m + 1j; r = [np.shares_memory(z.real, z.imag), np.shares_memory(z.T.imag, z[1])]",
        "np.require(m, requirements='W')[0] = 9; np.require(m.T, None, 'C')[0] = 8; r = m",
        "r = np.diag(m); m += 1",
        "np.put(m, [0, -1, 2], [7, 8]); m.T.flat[1:4] = 9; m.T.put(4, 6); r = m",
        "r = m[m != None]",
        "r = np.broadcast_to(m.T, (2, 3, 2)).ravel('K')",
        "r = np.zeros(4, 'f8,i4')['f0']; np.reshape(r, (2, 2))[1] = 4; np.rollaxis(r, 0)[0] = 1",
        "r = x = np.arange(9000)\nwhile len(x) > 4: x = x.reshape(-1, 2)[1:].reshape(-1)\nx *= -x",
        "a = m + 1; r = [a.base is None, a[1:].T.base is a, a.ravel().base is a]",
        "m[np.array(1)][0] = 9; m[m.argmin()][0] = 8; r = m",
    ],
)
def test_does_what_numpy_does(statement):
    ours, theirs = ({"np": module, "m": module.arange(6.0).reshape(2, 3)} for module in (lz, np))
    exec(statement, ours)
    exec(statement, theirs)
    assert np.array(ours["r"]).tolist() == np.array(theirs["r"]).tolist()


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("a[:] = [1, 300]", OverflowError),
        ("a[0] = 300.5", OverflowError),
        ("a[0] = float('nan')", ValueError),
        ("a[[0]] = float('inf')", OverflowError),
        ("view = a[1:]; a.resize(5)", ValueError),
    ],
)
def test_a_write_that_numpy_refuses_changes_nothing(statement, error):
    a = lz.ones(2, "u1")
    with pytest.raises(error):
        exec(statement, {"a": a})
    assert a.tolist() == [1, 1]


@pytest.mark.parametrize(
    "statement",
    [
        "x[[k]] = 1",
        "x[at == k] += 1",
        "np.add.at(x, k, 1)",
        "x.flat[k] = 1",
        "x.real[k] = 1",
        "np.place(x, at == k, 1)",
        "x[[k] if k % 2 else k] = 1",
    ],
)
def test_threads_lose_no_write_to_other_elements(statement):
    names = {"np": np, "x": lz.zeros(20000, "c8"), "at": lz.arange(20000)}
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: exec(statement, {**names, "k": k}), range(200)))
    assert names["x"].sum() == 200


@pytest.mark.parametrize("view", ["lz.rot90(x)", "lz.rollaxis(x, 1)", "x.view('i8').view('f8')"])
def test_views_of_views_hold_nothing_more(view):
    x = first = lz.asarray(np.ones((100, 100)))
    before = lz.stats().live_bytes
    for _ in range(200):
        x = eval(view)
        x[0, 0] += 1
    assert first.sum() == 10200 and lz.stats().live_bytes - before < 10 * first.nbytes


@pytest.mark.parametrize("statement", ["row[row < 5] = 0", "row[[1, 2]] = 2", "row[row > 5] *= 2"])
def test_a_write_through_a_row_does_not_copy_the_matrix(statement):
    theirs = np.arange(1e6).reshape(1000, 1000) % 11
    ours = lz.asarray(theirs)
    for row in (*theirs[:200], *ours[:100]):
        exec(statement, {"row": row})
    with lz.ResourceScope(memory_limit=ours.nbytes // 2):
        for row in ours[100:200]:
            exec(statement, {"row": row})
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f4", "f8"])
def test_small_parts_are_reduced_at_once(dtype):
    theirs = (np.arange(600).reshape(60, 2, 5) * 37 % 127).astype(dtype)
    if dtype[0] == "f":
        theirs[::7, 1, 1:4] = np.nan
    ours = lz.asarray(theirs)
    for _ in range(100):
        ours[0]
    before = lz.stats().kernels_launched
    for name in ("sum", "max", "min", "argmax", "argmin"):
        found, expected = ([getattr(part.T[::-1], name)() for part in x] for x in (ours, theirs))
        assert repr([(x.item(), x.dtype) for x in found]) == repr(
            [(x.item(), x.dtype) for x in expected]
        )
    assert lz.stats().kernels_launched == before


@pytest.mark.parametrize(
    "items", ["x[0], x[1]", "x[0], 1", "x[0], 0.1", "x[0], True", "x[0], x[0] > 0", "x[0], 1j"]
)
@pytest.mark.parametrize("dtype", ["i8", "f4", "f8"])
def test_a_list_of_elements_has_numpys_type(items, dtype):
    ours, theirs = (module.arange(2, 9).astype(dtype) for module in (lz, np))
    for _ in range(100):
        ours[0]
    before = lz.stats().kernels_launched
    joined = np.asarray(lz.array(eval(items, {"x": ours})))
    np.testing.assert_array_equal(joined, np.array(eval(items, {"x": theirs})), strict=True)
    assert items != "x[0], x[1]" or lz.stats().kernels_launched == before


@pytest.mark.parametrize(
    "op", ["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>", "@"]
)
def test_an_in_place_operator_takes_numpys_operands(op):
    dtype = np.float32 if op == "/" else np.int32
    for operand in [np.full((2, 2), 2, dtype)] + [dtype(2)] * (op != "@"):
        theirs = np.arange(1, 9, dtype=dtype).reshape(2, 2, 2)
        ours = lz.asarray(theirs)
        for whole in (ours, theirs):
            exec(f"view {op}= operand", {"view": whole[1], "operand": operand})
        np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)
