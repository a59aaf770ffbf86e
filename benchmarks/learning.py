"""How well the classic methods learn. Usage: python benchmarks/learning.py [MNIST_FOLDER]"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import row

import tinygrad_mlp as tg
from tinygrad_mlp import losses, nn, optim


def gradients_to_solve(task, sizes, make, seed, loss, most, within=0.4, **options):
    """How many gradients it takes until every output is near enough to its target."""
    X, d = task
    net = nn.MLP(X.shape[1], sizes, output="sigmoid", seed=seed, **options)
    opt, count = make(net.parameters()), 0

    def closure():
        nonlocal count
        count += 1
        opt.zero_grad()
        (E := loss(net(X), d)).backward()
        return E

    while np.abs(net(X).data - d).max() >= within:
        if count >= most:
            return np.inf
        if isinstance(opt, optim.ConjugateGradient):
            before = count
            opt.step(closure)
            count += count == before  # stuck at a minimum
        else:
            closure()
            opt.step()
    return count


def encoder(lr, seeds):
    return statistics.median(
        gradients_to_solve(
            tg.datasets.encoder(10),
            [5, 10],
            lambda p: optim.Quickprop(p, lr),
            seed,
            losses.binary_cross_entropy,
            500,
            activation="sigmoid",
        )
        for seed in seeds
    )


def parity(make, seeds, within):
    task = tg.datasets.parity(3)
    return statistics.median(
        gradients_to_solve(
            task, [3, 1], make, seed, losses.half_sse, 3000, within, activation="sigmoid"
        )
        for seed in seeds
    )


def mnist(folder):
    def read(name, header):
        return np.fromfile(Path(folder, name), np.uint8, offset=header)

    X, X_test = (
        read(f"{s}-images-idx3-ubyte", 16).reshape(-1, 784) / np.float32(255)
        for s in ("train", "t10k")
    )
    y, y_test = (read(f"{s}-labels-idx1-ubyte", 8) for s in ("train", "t10k"))

    def train(X, y, lr, epochs):
        hidden, output = nn.MLP(784, [800, 10], "relu", dtype=np.float32, seed=0).layers
        net = nn.Sequential(nn.Dropout(0.2, seed=1), hidden, output)
        opt = optim.SGD(net.parameters(), lr, momentum=0.9, weight_decay=1e-4)
        tg.fit(net, X, y, "cross_entropy", opt, epochs, 128, schedule=tg.schedules.cosine)
        return lambda X, y: np.mean(net(X).data.argmax(axis=1) != y)

    errors = {
        lr: train(X[:50_000], y[:50_000], lr, 12)(X[50_000:], y[50_000:]) for lr in (0.03, 0.1, 0.3)
    }
    start = time.perf_counter()
    error = train(X, y, min(errors, key=errors.get), 40)(X_test, y_test)
    tried = ", ".join(f"{lr}: {e:.2%}" for lr, e in errors.items())
    row(
        "MNIST 784-800-10",
        f"validation error by rate {tried}",
        f"test error {error:.2%}",
        f"{time.perf_counter() - start:.0f} s",
    )


if __name__ == "__main__":
    tuning, seeds = range(1000, 1015), range(100)
    lr = min((1, 3, 10, 30, 100), key=lambda lr: encoder(lr, tuning))
    row("Quickprop, 10-5-10 encoder", f"rate {lr}", f"median {encoder(lr, seeds)} epochs")
    for within in (0.4, 0.1):
        medians = [f"conjugate gradient {parity(optim.ConjugateGradient, seeds, within)}"]
        for momentum in (0, 0.9):
            methods = {lr: partial(optim.SGD, lr=lr, momentum=momentum) for lr in (0.5, 1, 2, 3, 4)}
            lr = min(methods, key=lambda lr: parity(methods[lr], tuning, within))
            medians.append(f"rate {lr}, momentum {momentum}: {parity(methods[lr], seeds, within)}")
        row(f"Gradients to get 3-bit parity within {within}", *medians)
    if len(sys.argv) > 1:
        mnist(sys.argv[1])
