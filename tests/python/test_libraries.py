"""SciPy and scikit-learn, through the array API standard."""

import lazuli as lz
import numpy as np
import pytest
import scipy.cluster.vq
import scipy.fft
import scipy.special
import scipy.stats
import sklearn
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import MinMaxScaler

X = np.random.default_rng(0).normal(size=(60, 5)) * [1, 2, 3, 4, 5]
Y = (X[:, 0] + X[:, 1] > 0).astype(int)


def assert_runs_on_lazuli(function):
    before = lz.stats().kernels_launched
    ours = function(lz.asarray(X), lz.asarray(Y))
    assert isinstance(ours, lz.ndarray)
    np.testing.assert_allclose(np.asarray(ours), function(X, Y), 1e-9, 1e-11)
    assert lz.stats().kernels_launched > before


@pytest.mark.parametrize(
    "function",
    [
        scipy.fft.rfft,
        scipy.special.logsumexp,
        scipy.stats.zscore,
        scipy.stats.skew,
        scipy.cluster.vq.whiten,
    ],
)
def test_scipy(function):
    assert_runs_on_lazuli(lambda x, y: function(x))


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (PCA(3, svd_solver="full"), "transform"),
        (LinearDiscriminantAnalysis(), "predict_proba"),
        (Ridge(solver="svd"), "predict"),
        (MinMaxScaler(), "transform"),
    ],
)
def test_scikit_learn(estimator, method):
    with sklearn.config_context(array_api_dispatch=True):
        assert_runs_on_lazuli(lambda x, y: getattr(sklearn.clone(estimator).fit(x, y), method)(x))


def test_an_estimator_that_knows_only_numpy_copies_before_it_writes():
    for x in (X, X[:, :2]):
        ours, theirs = (
            KMeans(2, random_state=0).fit(y) for y in (lz.asarray(X)[:, : x.shape[1]], x)
        )
        assert ours.labels_.tolist() == theirs.labels_.tolist()


def test_integers_reach_numpy_in_its_own_types():
    for dtype in (np.int64, np.uint64):
        assert type(np.asarray(lz.ones(1, dtype))[0]) is dtype
    assert repr(lz.arange(2)) == "array([0, 1])"
