"""GLM, GAM, projection pursuit and MARS, beside their references and their Python peers.

    python benchmarks/classics_statistical.py reproduce FOLDER
    python benchmarks/classics_statistical.py time [MODEL ...]

FOLDER holds R's trees.csv, rock.csv and ozone1.csv, as `write.csv(row.names=FALSE)` writes them.
The peers are statsmodels, pygam, mars-earth and projection-pursuit.
"""

import argparse
import multiprocessing
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import row, spelled
from scipy.special import expit
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import tinygrad_mlp as tg
from tinygrad_mlp import nn
from tinygrad_mlp.classics.gam import GAM
from tinygrad_mlp.classics.glm import GLM
from tinygrad_mlp.classics.mars import MARS
from tinygrad_mlp.classics.projection_pursuit import ProjectionPursuit

PATIENCE = 40  # seconds that a peer gets for one fit


def glm_rows(trees):
    import statsmodels.api as sm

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
    for family, peer in (
        ("gaussian", sm.families.Gaussian()),
        ("binomial", sm.families.Binomial()),
        ("poisson", sm.families.Poisson()),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
    ):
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
    for settings, model in (
        ("two terms", ProjectionPursuit(2)),
        ("two terms, `curve_df=7`", ProjectionPursuit(2, curve_df=7)),
    ):
        rss, error = model.fit(X, d).rss_, held_out_error(model, X, d, splits)
        name = "`ProjectionPursuit`"
        row(name, f"rock, {settings}: RSS", f"{rss:.2f}", "8.74, or 4.2 to 15.0 by smoother (ppr)")
        what = "the same: held-out mean squared error, 10 × 5 folds"
        row(name, what, f"{error:.3f}", "0.850, or 0.724 to 0.887 by smoother (ppr)")


def reproduce(folder):
    trees, rock, ozone = (pd.read_csv(folder / f"{n}.csv") for n in ("trees", "rock", "ozone1"))
    row("Model", "Task", "Ours", "Reference")
    row(*["---"] * 4)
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


def ours(model, family):
    estimator = {
        "GLM": GLM(family),
        "GAM": GAM(family),
        "ProjectionPursuit": ProjectionPursuit(2),
        "MARS": MARS(2),
    }[model]
    return lambda X, d: estimator.fit(X, d).predict


def statsmodels(model, family):
    import statsmodels.api as sm

    noise = {
        "binomial": sm.families.Binomial(),
        "gamma": sm.families.Gamma(sm.families.links.Log()),
    }

    def fit(X, d):
        result = sm.GLM(d, sm.add_constant(X), noise[family]).fit()
        return lambda X: result.predict(sm.add_constant(X))

    return fit


def pygam(model, family):
    from pygam import LinearGAM, PoissonGAM

    # Its grid search is how it chooses smoothness. Ten splines a column match our ten knots.
    kind = {"gaussian": LinearGAM, "poisson": PoissonGAM}[family]
    return lambda X, d: kind(n_splines=10).gridsearch(X, d, progress=False).predict_mu


def projection_pursuit(model, family):
    from skpp import ProjectionPursuitRegressor

    return lambda X, d: ProjectionPursuitRegressor(r=2, random_state=0).fit(X, d).predict


def mars_earth(model, family):
    from pymars import Earth

    return lambda X, d: Earth(max_degree=2).fit(X, d).predict


CONTESTS = [
    ("GLM", "binomial", 1000, statsmodels),
    ("GLM", "gamma", 1000, statsmodels),
    ("GAM", "gaussian", 300, pygam),
    ("GAM", "poisson", 300, pygam),
    ("ProjectionPursuit", "gaussian", 300, projection_pursuit),
    ("MARS", "gaussian", 100, mars_earth),
]


def measure(contestant, model, family, n):
    """The median CPU time of a fit, and its RMS distance from the true mean on new rows."""
    warnings.simplefilter("ignore")
    fit, (X, d, _), times = contestant(model, family), task(model, family, n, seed=1), []
    while sum(times) < 2:
        start = time.process_time()
        predict = fit(X, d)
        times.append(time.process_time() - start)
    X, _, truth = task(model, family, 5000, seed=2)
    return statistics.median(times), np.sqrt(np.mean((predict(X) - truth) ** 2))


def in_fresh_process(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(measure, arguments).get(PATIENCE + 5)


def timings(models):
    row("Model", "Rows", "Ours", "Peer", "Its time", "Speed-up", "Our error", "Its error")
    row(*["---"] * 8)
    for model, family, small, peer in CONTESTS:
        for n in (small, 100 * small) if model in models or not models else ():
            seconds, error = in_fresh_process(ours, model, family, n)
            try:
                its_seconds, its_error = in_fresh_process(peer, model, family, n)
                its = spelled(its_seconds), f"{its_seconds / seconds:,.1f}×", f"{its_error:.4f}"
            except multiprocessing.TimeoutError:
                its = f"over {PATIENCE} s", f"over {PATIENCE / seconds:,.0f}×", "stopped"
            name = f"`{model}`" + (f", {family}" if model in ("GLM", "GAM") else "")
            package = peer.__name__.replace("_", "-")
            row(name, f"{n:,}", spelled(seconds), package, *its[:2], f"{error:.4f}", its[2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    jobs = parser.add_subparsers(dest="job", required=True)
    jobs.add_parser("reproduce").add_argument("folder", type=Path)
    jobs.add_parser("time").add_argument("models", nargs="*")
    given = parser.parse_args()
    reproduce(given.folder) if given.job == "reproduce" else timings(given.models)
