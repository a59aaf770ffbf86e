"""What every neural classic promises."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import tinygrad_mlp as tg
from tinygrad_mlp import classics

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SUPERVISED = [
    classics.Perceptron(random_state=0),
    classics.Adaline(random_state=0),
    classics.Adaline(mode="batch"),
    classics.RBFClassifier(random_state=0),
    classics.RBFRegressor(random_state=0),
    classics.RBFRegressor(refine=3, random_state=0),
    classics.CascadeCorrelation(3, random_state=0),
]
MODELS = [
    *SUPERVISED,
    classics.Hebb(random_state=0),
    classics.Hebb("plain", random_state=0),
    classics.SOM((4, 3), random_state=0),
    classics.SOM((4, 3), mode="batch"),
    classics.ART1(),
    classics.FuzzyART(),
]
X, Y = load_iris(return_X_y=True)


def answers(model, rows):
    return (getattr(model, "predict", None) or model.transform)(rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_is_a_scikit_learn_estimator(model):
    check_estimator(model)
    check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_units_do_not_matter(model):
    rows = X + np.random.default_rng(0).normal(0, 0.01, X.shape)  # no ties for rounding to break
    is_hebb = isinstance(model, classics.Hebb)  # a principal component depends on relative units
    other = (rows + 100) * (1e6 if is_hebb else np.array([1e6, 1, 1e-6, 30]))
    first, second = (answers(clone(model).fit(each, Y), each) for each in (rows, other))
    assert np.allclose(first, second / 1e6 if is_hebb else second, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_constant_columns_and_repeated_rows_are_harmless(model):
    for rows in np.column_stack([X, np.full(150, 0.1)]), np.full((150, 2), 0.1):
        fitted = pickle.loads(pickle.dumps(clone(model).fit(rows, Y)))
        assert np.isfinite(answers(fitted, rows)).all()
        assert isinstance(fitted.history_, list)
        assert np.isfinite(fitted.history_).all()


@pytest.mark.parametrize("inputs", [2, 4])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_plots_draw_on_the_axes_given_and_keep_names_as_text(model, inputs):
    table = pd.DataFrame(X[:, :inputs], columns=[rf"$\oops{i}$" for i in range(inputs)])
    labels = Y if isinstance(model, classics.RBFRegressor) else np.array([r"$\a$", "_b", "c"])[Y]
    with pytest.raises(NotFittedError):
        clone(model).plot()
    fitted = clone(model).fit(table, labels)
    takes_labels = model in SUPERVISED or isinstance(model, classics.SOM)
    data = () if isinstance(model, classics.ART1) else (table, labels)[: 1 + takes_labels]
    figure, axes = plt.subplots(2)
    assert [fitted.plot(*data, ax=axes[0]), fitted.plot(ax=axes[1])] == list(axes)
    assert all(ax.has_data() for ax in axes)
    figure.canvas.draw()
    plt.close(figure)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", SUPERVISED, ids=repr)
def test_the_loss_can_be_derived_and_drawn(model, classes):
    rows, y = X[-50 * classes :: 5], Y[-50 * classes :: 5]
    fitted = clone(model).fit(rows, y)
    for parameter in fitted.net_.parameters():  # away from the minimum, where gradients vanish
        parameter.data = 0.9 * parameter.data
    for E in fitted.loss(rows, y), fitted.loss(rows[3], y[3]):
        fitted.net_.zero_grad()
        E.backward()
        derived = tg.derive(E).gradients()
        assert all(np.allclose(derived[p.label], p.grad) for p in fitted.net_.parameters())
        assert "<svg" in tg.draw(E).svg()


@pytest.mark.parametrize("model", SUPERVISED, ids=repr)
def test_it_learns_under_no_grad(model):
    with tg.no_grad():
        inside = clone(model).fit(X, Y)
    assert np.allclose(inside.predict(X), clone(model).fit(X, Y).predict(X))


def test_a_loss_needs_known_labels_for_every_row():
    model = classics.Adaline().fit(X, Y)
    with pytest.raises(ValueError, match="7 is not one of the classes"):
        model.loss(X[:2], [0, 7])
    with pytest.raises(ValueError, match="each of the 150 rows"):
        model.loss(X, Y[:3])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (classics.Perceptron(lr=0), "lr must be a number above 0"),
        (classics.Adaline(lr=np.nan), 'above 0 or "auto"'),
        (classics.Adaline(mode="fast"), "'online' or 'batch'"),
        (classics.Hebb("sanger"), "'oja' or 'plain'"),
        (classics.RBFRegressor(500), "more than the 149 different rows"),
        (classics.RBFClassifier(2.5), "n_centers must be a whole number"),
        (classics.CascadeCorrelation(pool=0), "pool must be a whole number"),
        (classics.SOM(8), r"shape is \(rows, columns\)"),
        (classics.SOM((10**6, 10**6)), "2 to 100,000 neurons"),
        (classics.ART1(1.5), "vigilance must be a number, from 0 to 1"),
        (classics.ART1(L=1), "L must be above 1"),
        (classics.FuzzyART(bounds=(1, 0)), "low below high"),
        (classics.FuzzyART(bounds=[(0, 8)] * 4), r"bounds is \(low, high\)"),
    ],
)
def test_a_bad_setting_is_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, Y)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_units_too_extreme_to_square_are_handled_or_refused(size):
    usual = classics.Adaline(mode="batch").fit(X, Y).decision_function(X)
    extreme = classics.Adaline(mode="batch").fit(size * X, Y).decision_function(size * X)
    assert np.allclose(extreme, usual)
    with pytest.raises(ValueError, match="Rescale X"):
        classics.Hebb().fit(size * X)


@pytest.mark.parametrize("kind", [classics.RBFRegressor, classics.SOM])
def test_a_large_offset_is_harmless_without_standardising(kind):
    rows = np.random.default_rng(0).normal(size=(150, 20))
    near, far = (
        kind(standardize=False, random_state=0).fit(each, Y).predict(each)
        for each in (rows, rows + 1e9)
    )
    assert np.allclose(near, far, atol=1e-4)


@pytest.mark.parametrize("model", SUPERVISED, ids=repr)
def test_net_reads_inputs_as_any_network_does(model):
    net = clone(model).fit(X, Y).net_
    assert np.allclose(net(pd.DataFrame(X)).data, net(X).data)
    assert np.allclose(net([tg.Value(x) for x in X[0]]).data, net(X).data[0])
    with pytest.raises(ValueError, match="takes 4 inputs"):
        net(X[:, :1])
