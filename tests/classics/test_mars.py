import numpy as np
import pandas as pd
import pytest

from tinygrad_mlp.classics import MARS
from tinygrad_mlp.classics.mars import evaluate

from .generated import interacting

X, D, _ = interacting()


def squared_error(*columns):
    A = np.column_stack([np.ones(len(D)), *columns])
    return np.sum((D - A @ np.linalg.lstsq(A, D)[0]) ** 2)


@pytest.mark.parametrize(("degree", "earths_gcv"), [(1, 0.44004), (2, 0.08026)])
def test_its_gcv_is_close_to_earths(degree, earths_gcv):
    model = MARS(degree).fit(X, D)
    assert model.gcv_ == pytest.approx(earths_gcv, rel=0.02)
    assert max(map(len, model.terms_)) == degree


@pytest.mark.parametrize(("degree", "penalty"), [(1, 2), (2, 3)])
def test_the_kept_terms_are_fitted_by_least_squares_and_scored_by_gcv(degree, penalty):
    model = MARS(degree).fit(X, D)
    rss, size = squared_error(*(evaluate(term, X) for term in model.terms_)), model.n_terms_
    assert [model.rss_, np.sum((D - model.predict(X)) ** 2)] == pytest.approx([rss, rss])
    assert model.gcv_ == pytest.approx(
        rss / 300 / (1 - (size + penalty * (size - 1) / 2) / 300) ** 2
    )
    assert model.gcv_ == min(model.gcv_by_size_.values())


def test_the_quick_search_finds_the_knots_that_trying_each_finds():
    def pair(parent, x, knot):
        return [parent * np.maximum(x - knot, 0), parent * np.maximum(knot - x, 0)]

    first = min(
        ((j, pair(1, X[:, j], knot)) for j in range(4) for knot in X[:, j]),
        key=lambda offer: squared_error(*offer[1]),
    )
    second = min(
        squared_error(*first[1], *pair(parent, X[:, j], knot))
        for j in range(4)
        for parent in [1, *first[1] * (j != first[0])]
        for knot in X[:, j]
    )
    history = MARS(2, max_terms=5, min_span=1, end_span=1).fit(X, D).history_
    assert history[1:] == pytest.approx([squared_error(*first[1]), second])


@pytest.mark.parametrize(
    ("rows", "targets"),
    [
        (X, D),
        (X * [1e-9, 1e9, 1, 1], D * 1e-12),
        (X + 1e9, D + 1e9),
        (X.round(), D),
        (X > 0, D),
        (np.vstack([X[1:], [-1e7, 0, 0, 0]]), np.roll(D, -1)),
        (X, 0 * D + 0.1),
    ],
    ids=["plain", "units", "offsets", "ties", "binary", "outlier", "constant"],
)
@pytest.mark.parametrize("degree", [1, 3])
def test_the_formula_evaluates_to_the_predictions(rows, targets, degree):
    model = MARS(degree).fit(rows, targets)
    python = " ".join(model.formula().split()[2:]).replace("−", "-").replace("·", "*")
    values = eval(python, {"max": np.maximum, **{f"x{j}": 1.0 * rows[:, j] for j in range(4)}})
    assert np.abs(values - model.predict(rows)).max() <= 1e-4 * np.ptp(targets) + 1e-15


def test_an_odd_name_is_quoted_in_the_formula():
    x = np.arange(41.0)
    model = MARS().fit(pd.DataFrame({"a − b": x}), pd.Series(np.maximum(x, 20), name="cost"))
    assert model.formula() == "cost = 20\n  + 1 · max(0, 'a − b' − 20)"


def test_degree_one_is_a_relu_network():
    rows = np.column_stack([X, D > 1])  # a binary column enters as a straight line
    model = MARS().fit(rows, D)
    assert {hinge.sign for (hinge,) in model.terms_} == {-1, 0, 1}
    assert np.allclose(model.net_(3 * rows).data, model._output(3 * rows))
    with pytest.raises(AttributeError, match="multiplies hinges"):
        _ = MARS(2).fit(X, D).net_


def test_a_straight_effect_gets_no_knot():
    noise = np.random.default_rng(0).normal(0, 0.1, len(X))
    model = MARS(penalty=6).fit(X, 3 * X[:, 0] + np.abs(X[:, 1]) + noise)
    assert [hinge.sign for (hinge,) in model.terms_ if hinge.feature == 0] == [0]
