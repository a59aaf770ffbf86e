import random
import threading

import joblib
import numpy as np
import pytest
from sklearn import datasets
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score

import tinygrad_mlp as tg


def test_with_no_hidden_layer_each_folds_error_is_that_of_least_squares():
    X, y = datasets.make_regression(100, 4, noise=20, bias=500, random_state=0)
    folds = KFold(4, shuffle=True, random_state=1)
    exact = {"optimizer": "conjugate_gradient", "early_stopping": False, "epochs": 30}
    (found,) = tg.sizing.search(X, y, [0], weight_decays=[0], cv=folds, **exact).candidates
    expected = -cross_val_score(
        LinearRegression(), X, y, cv=folds, scoring="neg_root_mean_squared_error"
    )
    np.testing.assert_allclose(found.errors, expected, 1e-3)
    assert found.parameters == 5


def test_it_tries_every_combination_and_finds_what_the_task_needs():
    X, y = tg.datasets.circles(120)
    found = tg.sizing.search(X, y, [0, 1, 12], [1, 2], [0, 10], cv=3)
    assert [(c.layers, c.weight_decay) for c in found.candidates] == [
        (layers, decay) for layers in [(), (1,), (12,), (1, 1), (12, 12)] for decay in (0, 10)
    ]
    assert (found.best.layers[0], found.best.weight_decay) == (12, 0)
    assert found.best.error < 0.1 < found.candidates[0].error
    assert found.smallest.parameters <= found.best.parameters
    assert str(found).count("best") == 1
    assert len(found.plot().containers) == 4


def test_workers_and_tables_give_the_same_as_arrays():
    X, y = tg.datasets.moons(90, noise=0.4)
    alone = tg.sizing.search(X, y, [0, 4], cv=3)
    with joblib.parallel_config("loky", n_jobs=2):
        shared = tg.sizing.search({"a": X[:, 0], "b": X[:, 1], "y": y}, "y", [0, 4], cv=3)
    assert str(shared) == str(alone)


@pytest.mark.parametrize(
    "options",
    [{"widths": []}, {"widths": [-1]}, {"widths": [10**6], "depths": [2]}, {"depths": [-1]}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=r"nothing to compare|whole number|memory"):
        tg.sizing.search(*tg.datasets.moons(), **options)


def test_threads_that_draw_random_numbers_meanwhile_change_nothing():
    """As those of a Dask worker do."""
    task, done = tg.datasets.circles(60), threading.Event()
    alone = tg.sizing.search(*task, widths=[0, 4], cv=3)

    def draw():
        while not done.wait(1e-4):
            random.random(), np.random.rand()

    threading.Thread(target=draw).start()
    try:
        with joblib.parallel_config("threading", n_jobs=3):
            shared = tg.sizing.search(*task, widths=[0, 4], cv=3)
    finally:
        done.set()
    assert repr(shared) == repr(alone)


def test_folds_and_groups_count_the_skipped_rows_too():
    X = np.random.default_rng(0).normal(size=(60, 1))
    y = np.r_[[np.nan] * 10, 3 * X[10:50, 0], 3 * X[50:, 0] + 100]
    pair = np.arange(50), np.arange(50, 60)
    found = tg.sizing.search(X, y, [0], cv=[pair])
    assert found.best.error == pytest.approx(100, abs=1) and len(found.skipped) == 10
    grouped = tg.sizing.search(X, y, [0], cv=2, groups=np.arange(60) >= 50)
    assert grouped.best.errors == pytest.approx([100, 100], abs=3)


@pytest.mark.parametrize("name", ["layers", "weight_decay"])
def test_a_setting_that_the_search_would_override_is_refused(name):
    with pytest.raises(TypeError, match=f"in place of {name}"):
        tg.sizing.search(*tg.datasets.circles(60), **{name: 1})
