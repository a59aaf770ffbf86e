"""The engine beside micrograd and PyTorch."""

import compileall
import random
import sys
import time
import tracemalloc
from pathlib import Path

from harness import in_turns, main, row, seconds_each, spelled


def value_class(library):
    if library == "micrograd":
        from micrograd.engine import Value

        sys.setrecursionlimit(100_000)
    else:
        from tinygrad_mlp import Value
    return Value


def scalar_network(Value, samples):
    """A 2-16-16-1 relu network of single numbers, in the same code for both libraries."""
    rng = random.Random(0)
    layers = [
        [([Value(rng.uniform(-0.5, 0.5)) for _ in range(n)], Value(0.1)) for _ in range(width)]
        for n, width in ((2, 16), (16, 16), (16, 1))
    ]
    data = [[Value(rng.random()) for _ in range(3)] for _ in range(int(samples))]

    def loss():
        total = Value(0.0)
        for *x, target in data:
            for layer in layers:
                x = [
                    sum((w * xi for w, xi in zip(ws, x, strict=True)), b).relu() for ws, b in layer
                ]
            total = total + (x[0] - target) ** 2
        return total

    return loss, [p for layer in layers for ws, b in layer for p in (*ws, b)]


def scalar_step(library, samples):
    loss, parameters = scalar_network(value_class(library), samples)

    def step():
        for p in parameters:
            p.grad = 0.0
        loss().backward()
        for p in parameters:
            p.data -= 1e-4 * p.grad

    return seconds_each(step, budget=3)


def bytes_per_node(library):
    Value, count = value_class(library), 500
    leaves = [Value(random.random()) for _ in range(count)]
    tracemalloc.start()
    graphs = [sum((w * w for w in leaves), Value(0.0)) for _ in range(20)]
    for graph in graphs:
        graph.backward()
    return tracemalloc.get_traced_memory()[0] / (20 * 2 * count)


def tensor_step(library, sizes, batch, loss):
    import numpy as np

    n_in, hidden, n_out = map(int, sizes.split("-"))
    rng = np.random.default_rng(0)
    X = rng.random((int(batch), n_in), np.float32)
    d = rng.random((len(X), n_out), np.float32) if loss == "mse" else rng.integers(0, n_out, len(X))
    if library == "torch":
        import torch
        from torch import nn

        net = nn.Sequential(nn.Linear(n_in, hidden), nn.Tanh(), nn.Linear(hidden, n_out))
        opt, X, d = torch.optim.SGD(net.parameters(), lr=1e-3), torch.tensor(X), torch.tensor(d)
        measure = nn.functional.mse_loss if loss == "mse" else nn.functional.cross_entropy
    else:
        from tinygrad_mlp import losses, nn, optim

        net = nn.MLP(n_in, [hidden, n_out], dtype=np.float32, seed=0)
        opt, measure = optim.SGD(net.parameters(), lr=1e-3), losses.find(loss)

    def step():
        opt.zero_grad()
        measure(net(X), d).backward()
        opt.step()

    return seconds_each(step)


def chain(length, collector="on"):
    import gc

    y = value_class("ours")(0.0)
    if collector == "off":
        gc.disable()
    start = time.perf_counter()
    for _ in range(int(length)):
        y = y + 1
    y.backward()
    return time.perf_counter() - start


def importing(name):
    start = time.perf_counter()
    __import__(name)
    return time.perf_counter() - start


def table():
    compileall.compile_dir(Path(__file__).parents[1] / "tinygrad_mlp", quiet=1)  # as pip would

    def versus(work, peer, name, *arguments):
        ours, theirs = in_turns(__file__, *([name, who, *arguments] for who in ("ours", peer)))
        show = "{:.0f} bytes".format if name == "bytes_per_node" else spelled
        row(work, show(ours), f"{peer} {show(theirs)}", f"{theirs / ours:.1f}x better")

    row("Work", "Ours", "Beside", "Ratio")
    versus("scalar step, 6,000 nodes", "micrograd", "scalar_step", 9)
    versus("scalar step, 65,000 nodes", "micrograd", "scalar_step", 100)
    versus("memory per scalar node", "micrograd", "bytes_per_node")
    for sizes, batch in (("64-32-10", 32), ("784-128-10", 64)):
        for loss in ("mse", "cross_entropy"):
            versus(f"{sizes}, batch {batch}, {loss}", "torch", "tensor_step", sizes, batch, loss)
    for collector in ("on", "off"):
        long, short = in_turns(__file__, *(["chain", n, collector] for n in (10**6, 10**5)))
        work = f"a million-node chain, garbage collector {collector}"
        row(work, spelled(long), f"100,000 nodes {spelled(short)}", f"{long / short:.1f}x the time")
    ours, numpy = in_turns(
        __file__, ["importing", "tinygrad_mlp"], ["importing", "numpy"], rounds=15
    )
    row("import", spelled(ours), f"NumPy {spelled(numpy)}", f"{ours / numpy:.2f}x the time")


if __name__ == "__main__":
    main(table, globals())
