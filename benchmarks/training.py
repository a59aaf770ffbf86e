"""`tg.fit` beside scikit-learn and JAX: microseconds a step, warm, with plain SGD."""

import os
import tempfile
import time
import warnings
from itertools import pairwise

import numpy as np
from harness import in_turns, main, row, spelled

ROWS = [
    ("5-3-2", 1, "float64"),
    ("64-32-10", 1, "float64"),
    ("2-16-16-1", 100, "float64"),
    ("64-32-10", 32, "float32"),
    ("784-128-10", 64, "float32"),
    ("784-512-512-10", 256, "float32"),
]
NEIGHBOURS = [
    ("7-5-3", 1, "float64"),
    ("50-37-7", 1, "float64"),
    ("3-20-13-2", 90, "float64"),
    ("70-27-9", 40, "float32"),
    ("700-150-12", 50, "float32"),
]
VARIANTS = ["plain", "sigmoid", "relu", "cross_entropy", "momentum", "adam", "shuffle"]


def problem(sizes, batch, dtype):
    sizes, batch = list(map(int, sizes.split("-"))), int(batch)
    weights = sum(a * b for a, b in pairwise(sizes))
    rng, rows = np.random.default_rng(0), batch * int(np.clip(4e7 / (weights * batch), 16, 2000))
    X, Y = (rng.random((rows, n)).astype(dtype) for n in (sizes[0], sizes[-1]))
    return sizes, batch, X, Y


def per_step(train, steps_per_epoch):
    """Times a long run less a short one, so that what is paid once drops out."""

    def timed(epochs):
        start = time.perf_counter()
        train(epochs)
        return time.perf_counter() - start

    timed(1)
    epochs = 2
    while (long := timed(epochs)) < 0.4:
        epochs *= 3
    return (long - min(timed(1), timed(1))) / ((epochs - 1) * steps_per_epoch)


def trainer(backend, sizes, batch, dtype, variant="plain"):
    import tinygrad_mlp as tg

    sizes, batch, X, Y = problem(sizes, batch, dtype)
    activation = variant if variant in ("sigmoid", "relu") else "tanh"
    net = tg.nn.MLP(sizes[0], sizes[1:], activation, dtype=dtype, seed=0)
    opt = tg.optim.SGD(net.parameters(), 0.001, momentum=0.9 * (variant == "momentum"))
    opt = tg.optim.Adam(net.parameters()) if variant == "adam" else opt
    loss, Y = (variant, Y.argmax(axis=1)) if variant == "cross_entropy" else ("mse", Y)

    def train(epochs):
        tg.fit(net, X, Y, loss, opt, epochs, batch, variant == "shuffle", backend, progress=False)

    return train, len(X) // batch


def ours(*arguments):
    return per_step(*trainer(*arguments))


def scikit_learn(*shape):
    from sklearn.neural_network import MLPRegressor

    warnings.simplefilter("ignore")
    sizes, batch, X, Y = problem(*shape)
    options = {"activation": "tanh", "solver": "sgd", "momentum": 0, "alpha": 0, "shuffle": False}

    def train(epochs):
        limits = {"max_iter": epochs, "n_iter_no_change": epochs}
        MLPRegressor(hidden_layer_sizes=sizes[1:-1], batch_size=batch, **options, **limits).fit(
            X, Y.squeeze()
        )

    return per_step(train, len(X) // batch)


def jax(*shape):
    import jax

    jax.config.update("jax_enable_x64", shape[2] == "float64")
    sizes, batch, X, Y = problem(*shape)
    rng = np.random.default_rng(0)
    start = [
        (rng.normal(0, a**-0.5, (a, b)).astype(X.dtype), np.zeros(b, X.dtype))
        for a, b in pairwise(sizes)
    ]
    data = jax.device_put(tuple(array.reshape(-1, batch, array.shape[1]) for array in (X, Y)))

    def loss(layers, x, d):
        for W, b in layers[:-1]:
            x = jax.numpy.tanh(x @ W + b)
        return ((x @ layers[-1][0] + layers[-1][1] - d) ** 2).mean()

    def step(layers, pair):
        value, gradient = jax.value_and_grad(loss)(layers, *pair)
        return jax.tree.map(lambda w, g: w - 0.001 * g, layers, gradient), value

    epoch = jax.jit(lambda layers, data: jax.lax.scan(step, layers, data))

    def train(epochs):
        layers = start
        for _ in range(epochs):
            layers, _ = epoch(layers, data)
        jax.block_until_ready(layers)

    return per_step(train, len(X) // batch)


def first_epoch(*shape):
    train, _ = trainer("numba", *shape)
    start = time.perf_counter()
    train(1)
    return time.perf_counter() - start


def predict(library, *shape):
    sizes, batch, X, Y = problem(*shape)
    if library == "ours":
        import tinygrad_mlp as tg

        net = tg.no_grad()(tg.nn.MLP(sizes[0], sizes[1:], dtype=X.dtype).__call__)
    else:
        from sklearn.neural_network import MLPRegressor

        net = (
            MLPRegressor(hidden_layer_sizes=sizes[1:-1], activation="tanh")
            .partial_fit(X[:2], Y[:2])
            .predict
        )
    return per_step(lambda count: [net(X[:batch]) for _ in range(count)], 1)


def table():
    row(
        "Network, batch",
        "JAX",
        "numba",
        "ratio",
        "scikit-learn",
        "numpy",
        "ratio",
        "cold",
        "cached",
    )
    for shape in ROWS + NEIGHBOURS:
        runs = [["jax"], ["ours", "numba"], ["scikit_learn"], ["ours", "numpy"]]
        with tempfile.TemporaryDirectory() as os.environ["TINYGRAD_MLP_CACHE"]:
            starts = in_turns(__file__, *[["first_epoch", *shape]] * 2, rounds=1)
            rounds = 9 if shape in ROWS[4:] else 3  # work on two threads varies more
            a, b, c, d = in_turns(__file__, *([*run, *shape] for run in runs), rounds=rounds)
        pairs = [
            [spelled(peer), spelled(own), f"{peer / own:.1f}x"] for peer, own in ((a, b), (c, d))
        ]
        row(", ".join(map(str, shape)), *pairs[0], *pairs[1], *map(spelled, starts))
    del os.environ["TINYGRAD_MLP_CACHE"]

    row("64-32-10, 32, float32", *VARIANTS)
    for backend in ("numba", "numpy"):
        runs = (["ours", backend, *ROWS[3], variant] for variant in VARIANTS)
        row(backend, *map(spelled, in_turns(__file__, *runs, rounds=1)))
    for shape in (ROWS[1], ("784-128-10", 4096, "float32")):
        own, peer = in_turns(
            __file__, *(["predict", who, *shape] for who in ("ours", "peer")), rounds=3
        )
        row(f"predicting, {shape[0]}, {shape[1]}", spelled(own), f"scikit-learn {spelled(peer)}")


if __name__ == "__main__":
    main(table, globals())
