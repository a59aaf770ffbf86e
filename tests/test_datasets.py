import numpy as np
import pytest
from sklearn import datasets as reference

from tinygrad_mlp import datasets


def test_boolean_tasks():
    assert np.column_stack(datasets.xor()).tolist() == [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    X, y = datasets.parity(4)
    assert len(np.unique(X, axis=0)) == 16
    assert y.tolist() == [k.bit_count() % 2 for k in range(16)]
    X, y = datasets.symmetry(6)
    assert y.sum() == 8
    assert all(list(row) == list(row)[::-1] for row in X[y == 1])
    assert all(np.array_equal(part, np.eye(10)) for part in datasets.encoder(10))


def as_set(X, y):
    return set(map(tuple, np.column_stack([X, y]).round(9)))


def test_shapes_in_the_plane_match_scikit_learn():
    assert as_set(*datasets.moons(51, noise=0)) == as_set(*reference.make_moons(51))
    assert as_set(*datasets.circles(51, noise=0)) == as_set(*reference.make_circles(51, factor=0.5))
    assert np.array_equal(datasets.moons(seed=3)[0], datasets.moons(seed=3)[0])


def test_a_line_separates_the_blobs_and_the_signs_separate_the_quadrants():
    X, y = datasets.blobs(51, noise=0)
    assert np.array_equal(X.sum(axis=1) > 0, y)
    X, y = datasets.quadrants(40, noise=0)
    assert np.array_equal(X.prod(axis=1) < 0, y)
    assert np.unique(X > 0, axis=0, return_counts=True)[1].tolist() == [10] * 4


def test_the_gentle_spirals_mirror_each_other():
    X, y = datasets.spirals(60, noise=0)
    assert as_set(X, y) == as_set(-X, 1 - y)
    assert np.hypot(*X.T).max() == pytest.approx(2)


def test_two_spirals():
    X, y = datasets.two_spirals()
    assert X.shape == (194, 2)
    np.testing.assert_allclose(X[y == 1], -X[y == 0])
    np.testing.assert_allclose(X[y == 1][[0, -1]], [[0, 6.5], [0, 0.5]], atol=1e-12)


def test_a_task_too_large_is_refused():
    with pytest.raises(ValueError, match="1 to 20"):
        datasets.parity(64)
