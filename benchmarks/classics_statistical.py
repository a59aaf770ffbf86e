"""GLM, GAM, projection pursuit and MARS, beside their references and their Python peers.

    python benchmarks/classics_statistical.py FOLDER [results | speed]

FOLDER holds R's trees.csv, rock.csv and ozone1.csv, as `write.csv(row.names=FALSE)` writes them.
The peers are statsmodels, pygam, mars-earth and projection-pursuit.
"""

import signal
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from classics_tables import cpu_seconds, main, race
from harness import row, spelled
from pygam import LinearGAM, PoissonGAM
from pymars import Earth
from scipy.special import expit
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from skpp import ProjectionPursuitRegressor

import tinygrad_mlp as tg
from tinygrad_mlp import nn
from tinygrad_mlp.classics import GAM, GLM, MARS, ProjectionPursuit

PATIENCE = 30  # seconds that a peer gets for one fit
FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def glm_rows(trees):
    X, d = np.log(trees[["Girth", "Height"]]), trees.Volume
    model = GLM("gamma", "log").fit(X, d)
    ours = ", ".join(f"{w:.5f}" for w in [model.intercept_, *model.coef_])
    row("`GLM`", "trees, gamma, log link: coefficients", ours, "-6.69111, 1.98041, 1.13288 (R)")
    row("`GLM`", "the same: deviance", f"{model.deviance_:.6f}", "0.183515 (R)")

    centre = X.mean().to_numpy()
    neuron = nn.Neuron(2, activation=tg.exp, seed=0)
    options = {"optimizer": "conjugate_gradient", "epochs": 300, "progress": False}
    tg.fit(
        neuron,
        X.to_numpy() - centre,
        d.to_numpy(),
        lambda y, d: (d / y + y.log()).mean(),
        **options,
    )
    learnt = ", ".join(f"{w:.5f}" for w in [neuron.b.data - neuron.w.data @ centre, *neuron.w.data])
    row("`GLM`", "the same: one exp neuron, by backpropagation", learnt, f"{ours} (`GLM`)")

    rng, gaps = np.random.default_rng(0), []
    X = rng.normal(size=(500, 4))
    for family, peer in FAMILIES.items():
        d = noisy(family, X @ [0.5, -0.3, 0.2, 0.1] + 1, rng)[0]
        model, theirs = GLM(family).fit(X, d), sm.GLM(d, sm.add_constant(X), peer).fit(tol=1e-13)
        gaps.extend(np.r_[model.intercept_, model.coef_] / theirs.params - 1)
        gaps.extend(np.r_[model.intercept_standard_error_, model.standard_errors_] / theirs.bse - 1)
    what = "four families: largest relative gap in coefficients and standard errors"
    row("`GLM`", what, f"{np.abs(gaps).max():.0e}", "0 (statsmodels)")


def held_out_error(model, X, d, splits):
    return np.mean(
        [(cross_val_predict(model, X, d, cv=PredefinedSplit(f)) - d) ** 2 for f in splits]
    )


def pursuit_rows(rock):
    # R 4.2's figures are from ppr(log(perm) ~ ., nterms=2, max.terms=5) on these same folds, with
    # area and peri divided by 10,000. Ours needs no scaling.
    X, d = rock[["area", "peri", "shape"]], np.log(rock.perm)
    splits = [np.random.default_rng(seed).permutation(len(d)) % 5 for seed in range(10)]
    model, name = ProjectionPursuit(2), "`ProjectionPursuit`"
    rss, error = model.fit(X, d).rss_, held_out_error(model, X, d, splits)
    row(name, "rock, two terms: RSS", f"{rss:.2f}", "8.74, or 4.2 to 15.0 by smoother (ppr)")
    what = "the same: held-out mean squared error, 10 × 5 folds"
    row(name, what, f"{error:.3f}", "0.850, or 0.724 to 0.887 by smoother (ppr)")


def results(folder):
    trees, rock, ozone = (pd.read_csv(folder / f"{n}.csv") for n in ("trees", "rock", "ozone1"))
    glm_rows(trees)
    X, d = trees[["Girth", "Height"]], trees.Volume
    gam = GAM("gamma", "log").fit(X, d)
    ours = f"{gam.deviance_explained_:.1%}, {gam.edf_:.2f}, {gam.gcv_:.5f}"
    what = "trees, gamma, log link: deviance explained, degrees of freedom, GCV"
    row("`GAM`", what, ours, "97.8%, 4.42, 0.00808 (mgcv)")
    pursuit_rows(rock)
    for what, mars, reference in (
        ("trees", MARS().fit(X, d), "11.25, 209.1, 4"),
        ("ozone1, degree 2", MARS(2).fit(ozone.drop(columns="O3"), ozone.O3), "13.39, 3687.1, 12"),
    ):
        ours = f"{mars.gcv_:.2f}, {mars.rss_:.1f}, {mars.n_terms_}"
        row("`MARS`", f"{what}: GCV, RSS, terms", ours, f"{reference} (earth)")


def noisy(family, v, rng):
    """Targets for these net inputs, and their true means."""
    if family == "gaussian":
        return v + rng.normal(0, 0.3, len(v)), v
    if family == "binomial":
        return 1.0 * (rng.random(len(v)) < expit(v)), expit(v)
    mean = np.exp(v)
    return 1.0 * rng.poisson(mean) if family == "poisson" else rng.gamma(4, mean / 4), mean


def task(model, family, n, seed):
    model = type(model).__name__
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 10 if model == "GLM" else 4))
    a, b, c = X.T[:3]
    v = {
        "GLM": X @ np.linspace(-0.6, 0.6, X.shape[1]),
        "GAM": np.sin(3 * a) + b**2 + 0.5 * c,
        "ProjectionPursuit": np.sin(2 * (a + b)) + (b - c) ** 2,
        "MARS": 2 * np.abs(a - 0.2) + 3 * np.maximum(b, 0) * c,
    }[model]
    return X, *noisy(family, v, rng)


def statsmodels(family, X, d):
    result = sm.GLM(d, sm.add_constant(X), FAMILIES[family]).fit()
    return lambda X: result.predict(sm.add_constant(X))


def pygam(family, X, d):
    # Its grid search is how it chooses smoothness. Ten splines a column match our ten knots.
    kind = {"gaussian": LinearGAM, "poisson": PoissonGAM}[family]
    return kind(n_splines=10).gridsearch(X, d, progress=False).predict_mu


def projection_pursuit(family, X, d):
    return ProjectionPursuitRegressor(r=2, random_state=0).fit(X, d).predict


def mars_earth(family, X, d):
    return Earth(max_degree=2).fit(X, d).predict


CONTESTS = [
    (GLM("binomial"), 1000, statsmodels),
    (GLM("gamma"), 1000, statsmodels),
    (GAM("gaussian"), 300, pygam),
    (GAM("poisson"), 300, pygam),
    (ProjectionPursuit(2), 300, projection_pursuit),
    (ProjectionPursuit(2, max_terms=2, n_starts=0, tol=0.1), 300, projection_pursuit),
    (MARS(2), 100, mars_earth),
]


class OutOfPatience(BaseException):
    """Not an Exception, so that no peer catches it."""


def give_up(*_):
    raise OutOfPatience


def contest(model, n, peer, draws, shift=0):
    """The fit is the RMS distance from the true mean on new rows, averaged over `draws`.
    `shift` is added to every input."""
    family = getattr(model, "family", "gaussian")
    name = type(model).__name__ + f'("{family}")' * hasattr(model, "family")
    name += "(n_starts=0, …)" * (getattr(model, "n_starts", None) == 0)
    tables = [task(model, family, n, seed)[:2] for seed in range(1, 1 + draws)]
    new, _, truth = task(model, family, 5000, seed=0)
    tables, new = [(X + shift, d) for X, d in tables], new + shift
    measure = f"error with inputs + {shift}" if shift else "error"

    def error(fit):
        signal.alarm(PATIENCE * draws)
        try:
            return f"{np.mean([np.mean((fit(*t)(new) - truth) ** 2) ** 0.5 for t in tables]):.4f}"
        finally:
            signal.alarm(0)

    fits = (lambda X, d: model.fit(X, d).predict), partial(peer, family)
    calls, package = [partial(fit, *tables[0]) for fit in fits], peer.__name__.replace("_", "-")
    mine = error(fits[0])
    try:
        race(name, package, n, *calls, measure, [mine, error(fits[1])])
    except OutOfPatience:
        seconds = cpu_seconds(calls[0])
        its = f"over {PATIENCE} s", f"over {PATIENCE / seconds:,.0f}×", f"error: {mine} / stopped"
        row(f"`{name}`", f"{n:,}", spelled(seconds), package, *its)


def speed():
    signal.signal(signal.SIGALRM, give_up)
    for model, small, peer in CONTESTS:
        contest(model, small, peer, draws=20)
        contest(model, 100 * small, peer, draws=1)
    contest(MARS(2), 100, mars_earth, draws=20, shift=5)


if __name__ == "__main__":
    main(__doc__, results, speed)
