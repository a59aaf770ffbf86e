import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor

import tinygrad_mlp as tg
from tinygrad_mlp import nn
from tinygrad_mlp.classics import GLM, CollinearityWarning, SeparationWarning

from .generated import additive

LOG = sm.families.links.Log()
PEERS = {
    ("gaussian", "identity"): sm.families.Gaussian(),
    ("gaussian", "log"): sm.families.Gaussian(LOG),
    ("binomial", "logit"): sm.families.Binomial(),
    ("poisson", "log"): sm.families.Poisson(),
    ("gamma", "log"): sm.families.Gamma(LOG),
    ("gamma", "inverse"): sm.families.Gamma(),
}


def data(family, link):
    X, d = additive("gamma" if (family, link) == ("gaussian", "log") else family)
    return X, d + 3 * (link == "inverse")  # or statsmodels strays into negative means


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize("weights", [None, 1 + np.arange(400) % 3], ids=["plain", "weighted"])
@pytest.mark.parametrize(("family", "link"), PEERS)
def test_it_equals_statsmodels(family, link, weights):
    X, d = data(family, link)
    X = X * [100, 1, 0.01] + [0, 5, 0]
    ours, A = GLM(family, link).fit(X, d, weights), sm.add_constant(X)
    theirs = sm.GLM(d, A, PEERS[family, link], freq_weights=weights).fit(tol=1e-13)
    assert [ours.intercept_, *ours.coef_] == pytest.approx(theirs.params, rel=1e-5)
    errors = [ours.intercept_standard_error_, *ours.standard_errors_]
    assert errors == pytest.approx(theirs.bse, rel=1e-5)
    assert ours.deviance_ == pytest.approx(theirs.deviance)
    assert ours.null_deviance_ == pytest.approx(theirs.null_deviance)
    assert ours.predict(X) == pytest.approx(theirs.predict(A), rel=1e-5)
    assert ours.history_[-1] == pytest.approx(ours.deviance_)


def test_weight_decay_equals_scikit_learns():
    X, d = additive("poisson")
    ours, theirs = GLM("poisson", alpha=0.3), PoissonRegressor(alpha=0.3, tol=1e-10)
    assert ours.fit(X, d).coef_ == pytest.approx(theirs.fit(X, d).coef_, abs=1e-6)


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize(("family", "link"), PEERS)
def test_the_neurons_gradient_vanishes_at_the_fit(family, link, alpha):
    X, d = data(family, link)
    model = GLM(family, link, alpha=alpha).fit(X, d)
    model.loss(X, d).backward()
    assert np.abs([*model.net_.w.grad, model.net_.b.grad]).max() < 1e-4
    assert np.allclose(model.net_(X).data, model.predict(X))


def test_backpropagation_on_one_neuron_finds_the_same_weights():
    X, d = additive("binomial")
    neuron = nn.Neuron(3, "sigmoid", seed=0)
    tg.fit(neuron, X, d, "binary_cross_entropy", "conjugate_gradient", 100, progress=False)
    assert neuron.w.data == pytest.approx(GLM("binomial").fit(X, d).coef_, abs=1e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_canonical_link_gives_the_delta_rule(family):
    X, d = additive(family)
    assert "δ = −∂E/∂v = d − y" in str(tg.derive(GLM(family).fit(X, d).loss(X[0], d[0])))


def test_the_summary_has_the_p_values_of_r():
    X, d = additive()
    lines = GLM().fit(X[:12], d[:12]).summary().splitlines()[-4:]
    shown = [float(line.split()[-1]) for line in lines]
    assert shown == pytest.approx([0.03324090, 0.03437759, 0.29848517, 0.18764554], rel=1e-5)


def test_the_summary_says_when_counts_vary_too_much():
    X, d = additive("poisson")
    assert "too small" in GLM("poisson").fit(X, 10 * d).summary()
    even = np.random.default_rng(0).poisson(np.exp(X[:, 0]))
    assert "too small" not in GLM("poisson").fit(X, even).summary()


def test_redundant_columns_are_named_and_change_nothing():
    X, d = additive()
    table = pd.DataFrame(X, columns=list("abc")).assign(same=0.1, total=X.sum(axis=1))
    with pytest.warns(CollinearityWarning, match="'same', 'total'"):
        model = GLM().fit(table, d)
    assert model.coef_ == pytest.approx([*GLM().fit(X, d).coef_, 0, 0])
    assert np.isnan(model.standard_errors_).tolist() == [False] * 3 + [True] * 2


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_group_of_zeros_is_separation(family):
    X, d = additive(family)
    group = np.arange(400) < 20
    X, d = np.column_stack([X, group]), np.where(group, 0, d)
    with pytest.warns(SeparationWarning, match="alpha"):
        model = GLM(family).fit(X, d)
    assert np.isnan(model.standard_errors_).all()
    assert "NOT CONVERGED" in model.summary()
    assert GLM(family, alpha=0.01).fit(X, d).converged_


def test_complete_separation_is_reported():
    X = additive()[0]
    with pytest.warns(SeparationWarning):
        assert not GLM("binomial").fit(X, X[:, 0] > 0).converged_


def test_tiny_rates_are_not_separation():
    X, d = additive("poisson")
    assert GLM("poisson").fit(X, 1e-20 * d).coef_ == pytest.approx(GLM("poisson").fit(X, d).coef_)


def test_too_few_steps_are_reported():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        GLM("poisson", max_iter=1).fit(*additive("poisson"))


@pytest.mark.parametrize(
    ("model", "targets", "cause"),
    [
        (GLM("binomial"), [1, 2, 1], "0 and 1.* row 1 has 2"),
        (GLM("binomial"), ["no", "yes", "no"], "pass y == 'no'"),
        (GLM("poisson"), [1, 2, -1], "counts or rates.* row 2 has -1"),
        (GLM("gamma"), [0, 1, 2], "greater than 0"),
        (GLM("gaussian", "log"), [-1, -2, -3], "no target is above 0"),
        (GLM("normal"), [1, 2, 3], "Choose from: gaussian"),
        (GLM("poisson", "logit"), [1, 2, 3], "takes the link log"),
    ],
)
def test_targets_must_suit_the_family(model, targets, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit([[0], [1], [2]], targets)


def test_the_inverse_link_refuses_a_negative_mean():
    model = GLM("gamma", "inverse").fit([[0], [1], [2], [3]], [1, 1.5, 2, 4])
    with pytest.raises(ValueError, match="not positive"):
        model.predict([[100]])
