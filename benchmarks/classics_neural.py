"""The neural classics beside their published results, and timed beside their Python peers.

    python benchmarks/classics_neural.py FOLDER [results | speed]

FOLDER holds Deterding's vowel.train and vowel.test, as CSV with a header and a column of row
numbers. The peers are scikit-learn, minisom and artlib.
"""

from functools import partial
from itertools import product
from operator import methodcaller

import artlib
import numpy as np
from artlib.optimized.backends.cpp.ART1 import ART1 as NativeART1
from artlib.optimized.backends.cpp.FuzzyART import FuzzyART as NativeFuzzyART
from classics_tables import cpu_seconds, main, race
from harness import row, spelled
from minisom import MiniSom
from sklearn import datasets, decomposition, linear_model
from sklearn.cluster import KMeans
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale

import tinygrad_mlp as tg
from tinygrad_mlp import classics
from tinygrad_mlp.classics import McCullochPitts as Unit

SEEDS = range(100)


def gates():
    a, b = tg.datasets.xor()[0].T
    made = {
        "AND": (Unit.AND()(a, b), np.logical_and(a, b)),
        "OR": (Unit.OR()(a, b), np.logical_or(a, b)),
        "NOT": (Unit.NOT()(a), np.logical_not(a)),
        "XOR from three units": (Unit.AND_NOT()(Unit.OR()(a, b), Unit.AND()(a, b)), a != b),
    }
    ours, truth = (
        ", ".join("".join(str(int(x)) for x in pair[k]) for pair in made.values()) for k in (0, 1)
    )
    row("`McCullochPitts`", ", ".join(made), ours, truth)


def hebb():
    X = datasets.load_iris().data
    lengths = classics.Hebb("plain", random_state=0).fit(X).history_
    grown = f"{lengths[-1]:.1e} after {len(lengths)} epochs"
    row("`Hebb`", "plain rule on iris: length of w", grown, "unbounded")
    w, first = (
        m.fit(X).components_[0] for m in (classics.Hebb(random_state=0), decomposition.PCA(1))
    )
    ours, theirs = (" ".join(f"{x:.3f}" for x in v) for v in (w * np.sign(w @ first), first))
    row("`Hebb`", "Oja's rule on iris: w", ours, f"{theirs} (PCA)")


def perceptron():
    for bits, known in (2, 14), (3, 104):
        X, tables = tg.datasets.parity(bits)[0], list(product([0, 1], repeat=2**bits))
        models = [classics.Perceptron(random_state=0).fit(X, y) for y in tables]
        learnt = sum(m.score(X, y) == 1 for m, y in zip(models, tables, strict=True))
        refused = sum(not m.separable_ for m in models)
        task = f"Boolean functions of {bits} inputs learnt, of {len(tables)}"
        row("`Perceptron`", task, f"{learnt}; says {refused} are not separable", str(known))


def least_squares(X, d):
    A = np.column_stack([X, np.ones(len(X))])
    return A @ np.linalg.lstsq(A, d)[0]


def adaline():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    d = 2.0 * y - 1
    outputs = classics.Adaline(random_state=0).fit(X, y).decision_function(X), least_squares(X, d)
    ours, best = (f"{np.mean((d - v) ** 2):.6f}" for v in outputs)
    row("`Adaline`", "mean squared error, unscaled breast cancer data", ours, f"{best} (lstsq)")


def vowels(folder):
    train, test = (
        np.loadtxt(folder / f"vowel.{part}", delimiter=",", skiprows=1)
        for part in ("train", "test")
    )
    for standardize in True, False:
        models = (classics.RBFClassifier(standardize=standardize, random_state=s) for s in SEEDS)
        guesses = [m.fit(train[:, 2:], train[:, 1]).predict(test[:, 2:]) for m in models]
        right = (guesses == test[:, 1]).sum(axis=1)
        passed = f"{sum(right >= 247)} of 100 seeds reach 247"
        ours = f"mean {right.mean():.0f}, least {right.min()}; {passed}"
        task = "vowels right, of 462" + ", `standardize=False`" * (not standardize)
        row("`RBFClassifier`", task, ours, "247 (Robinson)")


def spirals():
    X, y = tg.datasets.two_spirals()
    models = [classics.CascadeCorrelation(random_state=s).fit(X, y) for s in SEEDS]
    solved = sum(m.converged_ and m.score(X, y) == 1 for m in models)
    units, epochs = np.mean([(m.n_hidden_, m.n_epochs_) for m in models], axis=0)
    task = "two spirals: solved of 100, mean hidden units, mean epochs"
    ours = f"{solved}, {units:.1f}, {epochs:,.0f}"
    row("`CascadeCorrelation`", task, ours, "100, 15.2, 1,700 (Fahlman & Lebiere)")


def map_errors(som, X):
    return som.quantization_error(X), som.topographic_error(X)


def maps():
    X = scale(datasets.load_iris().data)
    for mode, seeds in ("online", SEEDS), ("batch", [0]):  # batch mode draws no random numbers
        errors = [map_errors(classics.SOM(mode=mode, random_state=s).fit(X), X) for s in seeds]
        task = f"{mode}, 8×8 on standardised iris: mean quantisation and topographic error"
        ours = "{:.3f}, {:.3f}".format(*np.mean(errors, axis=0))
        both = np.less_equal(errors, (0.273, 0.051)).all(axis=1).sum()
        ours += f"; {both} of 100 seeds meet both" if len(seeds) > 1 else "; not random"
        row("`SOM`", task, ours, "0.273, 0.051 (MiniSom)")


def artlib_labels(peer, X, passes=1):
    """Its C++ classes ignore `max_iter`, so the rows are repeated instead."""
    return peer.fit(np.tile(peer.prepare_data(X), (passes, 1))).labels_[-len(X) :]


def agreement(pairs):
    same = [ours.labels_ == artlib_labels(peer, X, ours.n_iter_) for ours, peer, X in pairs]
    return f"{np.sum(same):,} of {np.size(same):,} labels"


def resonance():
    X, levels = datasets.load_iris().data, (0.5, 0.7, 0.9)
    pairs = [
        (classics.FuzzyART(rho, beta=beta).fit(X), artlib.FuzzyART(rho, 0.001, beta), X)
        for rho, beta in product(levels, (1.0, 0.5))
    ]
    row("`FuzzyART`", "iris, 3 vigilances, fast and slow, until stable", agreement(pairs), "artlib")
    # artlib always codes complements, and divides the overlap by all 2d inputs, so its ρ is half.
    # Categories often tie exactly, and its Python class lets float32 rounding choose among them.
    X = (datasets.load_digits().data[:400] > 7).astype(int)
    for cautious, kind in (True, NativeART1), (True, artlib.ART1), (False, NativeART1):
        models = [classics.ART1(rho, complement=True, cautious=cautious).fit(X) for rho in levels]
        pairs = [(model, kind(model.vigilance / 2, 2.0), X) for model in models]
        task = f"binary digits, 3 vigilances, until stable, `cautious={cautious}`"
        row("`ART1`", task, agreement(pairs), "artlib" + "'s C++" * (kind is NativeART1))


def results(folder):
    gates()
    hebb()
    perceptron()
    adaline()
    vowels(folder)
    spirals()
    maps()
    resonance()


def race_estimators(name, ours, peer, data, measure, fit, style=".3f", seeds=1):
    """`fit` scores a fitted model. It is averaged over `seeds`, counted down to 0."""

    def mean_fit(model):
        if seeds == 1:
            return fit(model.fit(*data))
        return np.mean(
            [fit(model.set_params(random_state=s).fit(*data)) for s in range(seeds)[::-1]]
        )

    steps = [step for _, step in getattr(peer, "steps", [("", peer)])]
    peer_name = " + ".join(type(step).__name__ for step in steps[::2])
    calls = [partial(model.fit, *data) for model in (ours, peer)]
    fits = [format(mean_fit(model), style) for model in (ours, peer)]
    race(name, peer_name, len(data[0]), *calls, measure, fits)


def time_gate(n):
    X, gate = np.random.default_rng(0).integers(2, size=(n, 10)), Unit.OR(10)
    seconds = cpu_seconds(lambda: gate.predict(X))
    row("`McCullochPitts`", f"{n:,}", spelled(seconds), "none", "", "", "")


def two_classes(n):
    X, y = datasets.make_classification(n, 10, n_informative=6, n_redundant=0, random_state=1)
    return scale(X), 2.0 * y - 1


def time_perceptron(n):
    data, models = two_classes(n), (classics.Perceptron(), linear_model.Perceptron())
    score = methodcaller("score", *data)
    race_estimators("Perceptron", *models, data, "training accuracy", score, seeds=20)


def time_adaline(n):
    X, d = two_classes(n)
    best = least_squares(X, d)

    def distance(model):
        return np.mean((X @ model.coef_.ravel() + model.intercept_ - best) ** 2) ** 0.5

    peer = linear_model.SGDRegressor(penalty=None, learning_rate="adaptive", random_state=0)
    ours = classics.Adaline(tol=distance(peer.fit(X, d)) / 2)  # stop as near as the peer does
    race_estimators(
        "Adaline", ours, peer, (X, d), "distance from least squares", distance, ".0e", 5
    )


def time_hebb(n):
    X = two_classes(n)[0] * 0.7 ** np.arange(10)

    def variance(model):
        return np.var(X @ model.components_[0]) / np.sum(model.components_**2)

    ours = classics.Hebb(tol=1e-3, random_state=0)
    for peer in decomposition.IncrementalPCA(1), decomposition.PCA(1):
        race_estimators("Hebb(tol=1e-3)", ours, peer, (X,), "variance along w", variance, ".5f")


def time_rbf(n):
    """The peer is the same network from scikit-learn's parts, with one width of 2."""
    centers, bell = int(2 * n**0.5), FunctionTransformer(lambda r: np.exp(-(r**2) / 8))
    curve = datasets.make_friedman1(n + 5000, noise=1, random_state=1)
    for kind, output, (X, y) in [
        (classics.RBFClassifier, linear_model.RidgeClassifier, two_classes(n + 5000)),
        (classics.RBFRegressor, linear_model.Ridge, (scale(curve[0]), curve[1])),
    ]:
        ours, score = kind(centers, random_state=0), methodcaller("score", X[n:], y[n:])
        peer = make_pipeline(KMeans(centers, n_init=1, random_state=0), bell, output())
        race_estimators(kind.__name__, ours, peer, (X[:n], y[:n]), "held-out score", score)


def time_cascade(n):
    """The peer has the solver that does best at each size."""
    i = np.linspace(0, 96, n // 2)
    arm = 6.5 * (104 - i) / 104 * np.array([np.sin(i * np.pi / 16), np.cos(i * np.pi / 16)])
    data = np.vstack([arm.T, -arm.T]), np.repeat([1, 0], n // 2)
    solver = {"solver": "lbfgs", "max_iter": 2000} if n < 1000 else {"learning_rate_init": 0.01}
    ours = classics.CascadeCorrelation(random_state=0)
    peer, score = (
        MLPClassifier((20, 20), "tanh", random_state=0, **solver),
        methodcaller("score", *data),
    )
    race_estimators("CascadeCorrelation", ours, peer, data, "training accuracy", score)


def time_som(n):
    """One error trades against the other, so `final_sigma` is set to land where MiniSom does."""
    X = scale(datasets.make_blobs(n, 4, centers=5, cluster_std=2, random_state=1)[0])

    def peer(mode):
        som = MiniSom(8, 8, 4, sigma=1.5, random_seed=0)
        som.pca_weights_init(X)
        if mode == "online":
            som.train(X, 5000, random_order=True)
        else:
            som.train_batch_offline(X, 10)
        return som

    for mode, final_sigma in ("online", 0.47 if n < 1000 else 0.5), ("batch", 0.7):
        ours = classics.SOM(mode=mode, final_sigma=final_sigma, random_state=0)
        calls = partial(ours.fit, X), partial(peer, mode)
        fits = ["{:.3f}, {:.3f}".format(*map_errors(call(), X)) for call in calls]
        race(f'SOM(mode="{mode}")', "MiniSom", n, *calls, "the two errors", fits)


def time_art(n):
    rng = np.random.default_rng(1)
    bits = (rng.random((10, 40)) < 0.5)[rng.integers(10, size=n)] ^ (rng.random((n, 40)) < 0.005)
    points = datasets.make_blobs(n, 4, centers=5, random_state=1)[0]
    binary = classics.ART1(0.5, complement=True, cautious=True, max_iter=1)
    fuzzy = classics.FuzzyART(0.75, max_iter=1)
    for ours, X, peer_name, peer in [
        (binary, 1 * bits, "artlib", artlib.ART1(0.25, 2.0)),
        (binary, 1 * bits, "artlib's C++", NativeART1(0.25, 2.0)),
        (fuzzy, points, "artlib", artlib.FuzzyART(0.75, 0.001, 1.0)),
        (fuzzy, points, "artlib's C++", NativeFuzzyART(0.75, 0.001, 1.0)),
    ]:
        calls = partial(ours.fit_predict, X), partial(artlib_labels, peer, X)
        same = [f"{np.mean(calls[0]() == calls[1]()):.1%}"]
        race(type(ours).__name__, peer_name, n, *calls, "same labels", same)


def speed():
    neurons = time_gate, time_perceptron, time_adaline, time_hebb
    for timing in *neurons, time_rbf, time_cascade, time_som, time_art:
        for n in 200, 20_000:
            timing(n)


if __name__ == "__main__":
    main(__doc__, results, speed)
