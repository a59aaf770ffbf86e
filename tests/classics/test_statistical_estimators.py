"""What GLM, GAM, projection pursuit and MARS all promise."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import tinygrad_mlp as tg
from tinygrad_mlp.classics import GAM, GLM, MARS, ExtrapolationWarning, ProjectionPursuit

from .generated import additive

pytestmark = pytest.mark.filterwarnings(
    "ignore::tinygrad_mlp.classics.CollinearityWarning", "ignore:.*rows are too few"
)
MODELS = [GLM(), GAM(), ProjectionPursuit(), MARS(2)]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
X, D = additive()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [*MODELS, GLM("gamma"), GAM("poisson"), MARS()], ids=repr)
def test_it_is_a_scikit_learn_estimator(model):
    check_estimator(model)
    if getattr(model, "family", "gaussian") == "gaussian":  # its targets have both signs
        check_dataframe_column_names_consistency(type(model).__name__, model)


@each_model
def test_units_do_not_matter(model):
    other = (X + 1000) * [1e30, 1, 1e-30]
    usual = clone(model).fit(X, D).predict(X)
    assert np.allclose(clone(model).fit(other, D * 1e-20).predict(other) * 1e20, usual, atol=1e-3)
    with pytest.raises(ValueError, match="Rescale X"):
        clone(model).fit(X * 1e200, D)


@each_model
def test_constant_and_repeated_columns_are_harmless(model):
    rows = np.column_stack([X, np.full(400, 0.1), 2 * X[:, 0] + 1])
    fitted = pickle.loads(pickle.dumps(clone(model).fit(rows, D)))
    assert fitted.score(rows, D) == pytest.approx(clone(model).fit(X, D).score(X, D), abs=0.01)
    assert np.isfinite(fitted.history_).all()


@each_model
def test_a_constant_target_is_met(model):
    assert clone(model).fit(X, np.full(400, 0.1)).predict(X) == pytest.approx(0.1)


@pytest.mark.parametrize("n", [2, 3, 8])
@each_model
def test_a_few_rows_fit_no_worse_than_their_mean(model, n):
    assert clone(model).fit(X[:n], D[:n]).score(X[:n], D[:n]) > -1e-9


@pytest.mark.parametrize("model", MODELS[1:], ids=repr)
def test_a_curve_warns_far_from_its_data(model):
    with pytest.warns(ExtrapolationWarning, match="x0 = 9 is far outside"):
        clone(model).fit(X, D).predict([[9, 0, 0]])


@each_model
def test_a_failed_fit_leaves_no_model(model):
    fitted = clone(model).fit(X, D)
    with pytest.raises(ValueError, match="Targets must be numbers"):
        fitted.fit(X, ["a"] * 400)
    with pytest.raises(NotFittedError):
        fitted.predict(X)
    assert str(fitted) == repr(model)


@each_model
def test_names_stay_text_in_plots_and_summaries(model):
    table = pd.DataFrame(X, columns=[r"$\oops$", "<b>\x1b[2J\n", "long " * 40])
    target = pd.Series(D, name="$y_$")
    fitted = clone(model).fit(table, target)
    assert "\x1b" not in str(fitted)
    assert "$y_$" in str(fitted)
    for data in (), (table, target):
        axes = np.ravel(fitted.plot(*data))
        axes[0].figure.canvas.draw()
        assert all(ax.lines and len(ax.get_xlabel()) <= 32 for ax in axes)
        plt.close(axes[0].figure)


def test_one_curve_can_be_drawn_on_the_axes_given():
    figure, ax = plt.subplots()
    gam = GAM().fit(X, D)
    assert gam.plot(feature="x1", ax=ax) is ax
    x, y = ax.lines[0].get_data()
    assert np.allclose(y, gam.partial_effect(1, x)[0])
    with pytest.raises(ValueError, match="3 curves to draw, and ax holds 1"):
        gam.plot(ax=ax)
    with pytest.raises(ValueError, match="no column 'age'"):
        gam.plot(feature="age")
    plt.close(figure)


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_the_loss_can_be_derived_and_drawn(model):
    with tg.no_grad():
        fitted = clone(model).fit(X, D)
    assert np.allclose(fitted.net_(X).data, fitted.predict(X))
    for E in fitted.loss(X[:9], D[:9]), fitted.loss(X[0], D[0]):
        fitted.net_.zero_grad()
        E.backward()
        derived = tg.derive(E).gradients()
        assert all(np.allclose(derived[p.label], p.grad) for p in fitted.net_.parameters())
        assert "<svg" in tg.draw(E).svg()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (GLM(alpha=-1), "alpha must be a number, at least 0"),
        (GAM(n_knots=1), "n_knots must be a whole number, at least 2"),
        (ProjectionPursuit(0), "n_terms must be a whole number"),
        (ProjectionPursuit(1000), "past the limit of 2,000 weights"),
        (MARS(1.5), "max_degree must be a whole number"),
        (MARS(max_terms=10**6), "past the limit of 500"),
    ],
    ids=repr,
)
def test_a_bad_setting_is_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, D)
