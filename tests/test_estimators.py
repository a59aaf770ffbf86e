import numpy as np
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import tinygrad_mlp as tg
from tinygrad_mlp.estimators import MLPClassifier, MLPRegressor


@parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_finds_the_hidden_layer():
    grid = {"mlpclassifier__hidden_layer_sizes": [(), (16,)]}
    search = GridSearchCV(make_pipeline(PCA(), MLPClassifier()), grid, cv=3)
    search.fit(*datasets.make_circles(300, noise=0.1, factor=0.4, random_state=0))
    assert search.best_params_ == {"mlpclassifier__hidden_layer_sizes": (16,)}
    assert search.best_score_ > 0.95


@pytest.mark.parametrize("optimizer", ["adam", "sgd", "rprop", "quickprop", "conjugate_gradient"])
def test_each_optimiser_learns_unscaled_data(optimizer):
    X, y = datasets.load_wine(return_X_y=True)
    assert cross_val_score(MLPClassifier(optimizer=optimizer), X, y, cv=3).mean() > 0.93


def test_the_network_inside_works_in_the_original_units(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    X = np.column_stack([1e6 + 1e3 * x[:, 0], 1e-5 * x[:, 1], np.full(300, 0.1)])
    Y = np.column_stack([500 + 20 * x[:, 0] ** 2, 1e-3 * x.prod(1)])
    model = MLPRegressor().fit(X, Y)
    assert model.score(X, Y) > 0.98
    net = tg.load(tg.save(model.net_, tmp_path / "m.safetensors"))
    np.testing.assert_allclose(net(X).data, model.predict(X))
    # Training said nothing about the constant column, so it must have no effect.
    np.testing.assert_allclose(model.predict(X + [0, 0, 99]), model.predict(X))


def test_an_interrupted_fit_does_not_pass_for_a_finished_one(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("tinygrad_mlp.training.stopping.Stopping.check", interrupt)
    with pytest.raises(KeyboardInterrupt):
        MLPClassifier().fit(*tg.datasets.moons())


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_wave_in_one_input_is_followed_to_its_ends(activation):
    x = np.random.default_rng(0).uniform(-3, 3, (400, 1))
    models = [MLPRegressor(activation=activation, random_state=seed) for seed in range(5)]
    scores = [model.fit(x, np.sin(2 * x[:, 0])).score(x, np.sin(2 * x[:, 0])) for model in models]
    assert np.median(scores) > 0.95
