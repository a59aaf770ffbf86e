import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

from tinygrad_mlp.classics import SOM

IRIS = scale(load_iris().data)
GRID = np.array(list(np.ndindex(2, 3)))
#: One epoch at a fixed width, from samples drawn at random.
ONE_EPOCH = {"epochs": 1, "sigma": 0.8, "final_sigma": 0.8, "init": "random", "random_state": 0}
H = np.exp(-cdist(GRID, GRID, "sqeuclidean") / (2 * 0.8**2))


@pytest.mark.parametrize("mode", ["online", "batch"])
def test_iris_is_mapped_as_well_as_by_minisom(mode):
    maps = [SOM((8, 8), mode=mode, random_state=seed).fit(IRIS) for seed in range(20)]
    assert np.mean([som.quantization_error(IRIS) for som in maps]) <= 0.273
    assert np.mean([som.topographic_error(IRIS) for som in maps]) <= 0.051


def test_the_online_rule():
    rng = np.random.RandomState(0)
    W = IRIS[rng.randint(150, size=6)]
    for t, x in enumerate(IRIS[rng.permutation(150)]):
        W += 0.5 * (1 - t / 150) * H[cdist([x], W).argmin(), :, None] * (x - W)
    assert np.allclose(SOM((2, 3), **ONE_EPOCH).fit(IRIS).weights_.reshape(6, 4), W)


def test_the_batch_rule():
    h = H[cdist(IRIS, IRIS[np.random.RandomState(0).randint(150, size=6)]).argmin(axis=1)]
    som = SOM((2, 3), mode="batch", **ONE_EPOCH).fit(IRIS)
    assert np.allclose(som.weights_.reshape(6, 4), h.T @ IRIS / h.sum(axis=0)[:, None])


def test_the_measures_of_a_folded_map():
    som = SOM((1, 4), standardize=False).fit([[0.0], [1.0]])
    som.weights_ = np.array([[[0.0], [10.0], [30.0], [3.0]]])
    assert som.transform([[1], [28]]).tolist() == [[0, 0], [0, 2]]
    assert som.quantization_error([[1], [28]]) == 1.5
    assert som.topographic_error([[1], [28]]) == 0.5
    assert som.u_matrix().tolist() == [[10, 15, 23.5, 27]]


def test_a_tangled_chain_sorts_itself():
    X = np.random.default_rng(0).uniform(size=(300, 1))
    steps = np.diff(SOM((1, 12), init="random", random_state=0).fit(X).weights_.ravel())
    assert (steps > 0).all() or (steps < 0).all()
