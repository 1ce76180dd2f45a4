import subprocess
import sys

import lazuli as lz
import numpy as np
import pytest


@pytest.mark.parametrize(
    "draw",
    [
        "random(n)",
        "random(n, 'f4')",
        "uniform(2, 5, n)",
        "normal(1, 3, n)",
        "standard_normal(n, 'f4')",
        "exponential(2, n)",
        "gamma(2.5, 2, n)",
        "poisson(4, n)",
        "integers(3, 9, n, 'u1')",
        "integers(5, size=n)",
        "permutation(n)",
    ],
)
def test_keyed_draws_have_numpys_types_and_moments(draw, without_numpy):
    with without_numpy():
        ours = np.asarray(eval(f"g.{draw}", {"g": lz.random.KeyedGenerator(1), "n": 200000}))
    theirs = eval(f"g.{draw}", {"g": np.random.default_rng(1), "n": 200000})
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    np.testing.assert_allclose(
        [ours.mean(), ours.std()], [theirs.mean(), theirs.std()], 0, 0.02 * theirs.std()
    )


def test_each_key_and_each_draw_gives_other_numbers():
    def draws(key):
        generator = lz.random.KeyedGenerator(key)
        return lz.stack([generator.random(2), generator.random(2)])

    eager = [draws(key).tolist() for key in range(3)]
    assert len(set(np.ravel(eager))) == 12
    assert [lz.compile(draws)(lz.asarray(key)).tolist() for key in range(3)] == eager
    assert lz.scan(lambda _, key: (None, draws(key)), None, lz.arange(3))[1].tolist() == eager
    assert lz.vmap(draws)(lz.arange(3)).tolist() == eager


@pytest.mark.parametrize(
    "generator",
    [
        lz.random,
        lz.random.default_rng(0),
        lz.random.default_rng(0).spawn(1)[0],
        lz.random.KeyedGenerator(0),
    ],
)
def test_draws_that_a_trace_would_freeze_are_refused(generator):
    def noisy(x):
        return x + generator.normal()

    for frozen in (lz.compile(noisy), lambda x: lz.fori_loop(0, 3, lambda i, y: noisy(y), x)):
        with pytest.raises(ValueError, match="KeyedGenerator"):
            frozen(lz.zeros(()))
    assert float(lz.grad(noisy)(lz.zeros(()))) == 1


def test_a_seed_inside_a_trace_gives_its_numbers():
    seeded = lz.compile(lambda x: x + lz.random.default_rng(5).normal())
    assert float(seeded(lz.zeros(()))) == np.random.default_rng(5).normal()


def test_a_generator_without_a_seed_is_refused_there():
    with pytest.raises(ValueError, match="KeyedGenerator"):
        lz.compile(lambda: lz.random.Generator(lz.random.PCG64()).normal(size=2))()


@pytest.mark.parametrize("generator", ["numpy.random", "numpy.random.default_rng(0)"])
def test_numpys_own_shuffle_is_refused_before_it_loses_rows(generator):
    code = f"""
import lazuli, numpy
x = lazuli.eye(9)
try:
    {generator}.shuffle(x)
except UserWarning:
    print(x.trace())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "9.0\n"
