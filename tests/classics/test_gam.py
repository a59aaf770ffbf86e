import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from tinygrad_mlp.classics import GAM, GLM, SeparationWarning
from tinygrad_mlp.classics.parts.splines import combined, spline_basis

from .generated import additive

# gam(y ~ s(x0, bs="cr") + s(x1, bs="cr") + s(x2, bs="cr")), with the log link for gamma:
# degrees of freedom, deviance, and f₀(−0.5), f₀(0.5) with their standard errors.
MGCV = {
    "gaussian": (12.7884, 31.4586, [-0.96583, 1.07370], [0.031439, 0.034214]),
    "binomial": (10.1101, 367.858, [-1.86220, 2.49013], [0.264223, 0.349137]),
    "poisson": (10.5530, 436.451, [-0.88745, 0.93972], [0.106229, 0.073474]),
    "gamma": (12.4718, 83.9561, [-0.83911, 0.97261], [0.050240, 0.054841]),
}


@pytest.mark.parametrize("family", MGCV)
def test_it_agrees_with_mgcv(family):
    model, (edf, deviance, effects, errors) = GAM(family).fit(*additive(family)), MGCV[family]
    assert model.edf_ == pytest.approx(edf, rel=0.02)
    assert model.deviance_ == pytest.approx(deviance, rel=0.002)
    assert np.allclose(model.partial_effect(0, [-0.5, 0.5]), [effects, errors], rtol=0.02)
    assert model.history_ == sorted(model.history_, reverse=True)


def test_the_basis_is_a_natural_spline_whose_roughness_adds_up():
    rng = np.random.default_rng(0)
    basis, _, roughness = spline_basis(rng.lognormal(size=200), 7)
    w, knots = rng.normal(size=6), basis.x[1:-1]
    curve, x = combined(basis, w), np.linspace(knots[0], knots[-1], 200_001)
    natural = CubicSpline(knots, curve(knots), bc_type="natural")
    assert np.allclose(curve(x), natural(x))
    assert np.trapezoid(natural(x, 2) ** 2, x) == pytest.approx(roughness @ w**2, rel=1e-4)


@pytest.mark.parametrize("family", MGCV)
def test_the_networks_gradient_vanishes_at_the_fit(family):
    X, d = additive(family)
    model = GAM(family).fit(X, d)
    model.loss(X, d).backward()
    assert max(np.abs(p.grad).max() for p in model.net_.parameters()) < 1e-4


def test_the_partial_effects_add_up_to_the_prediction():
    X, d = additive("poisson")
    model = GAM("poisson").fit(X, d)
    effects = np.array([model.partial_effect(j, X[:, j])[0] for j in range(3)])
    assert np.allclose(np.exp(model.intercept_ + effects.sum(axis=0)), model.predict(X))
    assert np.allclose(effects.mean(axis=1), 0)


def test_two_knots_or_binary_columns_make_it_a_glm():
    X, d = additive("poisson")
    for rows, model in (X, GAM("poisson", n_knots=2)), (X > 0, GAM("poisson")):
        assert np.allclose(
            model.fit(rows, d).predict(rows), GLM("poisson").fit(rows, d).predict(rows)
        )


def test_a_curve_goes_on_straight_beyond_the_data():
    f = GAM().fit(*additive()).partial_effect(0, [2, 20, 38])[0]
    assert f[1] == pytest.approx(f.mean())


def test_the_summary_says_when_a_curve_needs_more_knots():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(600, 1))
    d = np.sin(30 * x[:, 0]) + rng.normal(0, 0.2, 600)
    assert "At the limit of n_knots, so try more: 'x0'" in GAM().fit(x, d).summary()
    assert "limit" not in GAM(n_knots=40).fit(x, d).summary()


def test_separation_is_reported():
    X = additive()[0]
    with pytest.warns(SeparationWarning, match="gives the target away"):
        assert not GAM("binomial").fit(X, X[:, 0] > 0).converged_
