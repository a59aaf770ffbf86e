"""Training on tables: scores and times beside scikit-learn, a million rows, and sonar.

    python benchmarks/tables.py scores FOLDER
    python benchmarks/tables.py sonar FOLDER
    python benchmarks/tables.py dask FOLDER
    python benchmarks/tables.py large

FOLDER holds the files named in TABLES, as their publishers give them.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import row, spelled
from sklearn import compose, impute, metrics, neural_network, preprocessing
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline

import tinygrad_mlp as tg

SEEDS = range(50)
#: The file, how pandas reads it, the target, and whether that is a class.
TABLES = [
    ("penguins.csv", {}, "species", True),
    ("penguins_raw.csv", {}, "Species", True),
    ("winequality-red.csv", {"sep": ";"}, "quality", True),
    ("winequality-red.csv", {"sep": ";"}, "quality", False),
    ("iris.data", {"header": None}, "4", True),
    ("sonar.csv", {"header": None}, "60", True),
    ("auto-mpg.data", {"header": None, "sep": r"\s+", "na_values": "?"}, "0", False),
    ("vowel.train", {}, "y", True),
]


def timed(call, *arguments, **options):
    start = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - start


def peer(X, is_classes, seed):
    """scikit-learn's MLP with its defaults, on scaled inputs and targets."""
    numbers = list(X.select_dtypes("number"))
    scaled = make_pipeline(impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler())
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    inputs = compose.make_column_transformer((scaled, numbers), remainder=one_hot)
    if is_classes:
        return make_pipeline(inputs, neural_network.MLPClassifier(random_state=seed))
    net = neural_network.MLPRegressor(random_state=seed)
    targets = preprocessing.StandardScaler()
    return make_pipeline(inputs, compose.TransformedTargetRegressor(net, transformer=targets))


def scores(folder):
    warnings.simplefilter("ignore")  # the peer seldom converges in its 200 epochs
    row("Table", "Score", "Ours", "scikit-learn", "Difference", "Our fit", "Its fit", "Speed-up")
    row(*["---"] * 8)
    for name, reading, target, is_classes in TABLES:
        frame, runs = pd.read_csv(folder / name, **reading).rename(columns=str), []
        task = "classification" if is_classes else "regression"
        score = metrics.accuracy_score if is_classes else metrics.r2_score
        for seed in SEEDS:
            seen, held = train_test_split(frame, test_size=0.2, random_state=seed)
            result, ours = timed(tg.tables.train, seen, target, task=task, holdout=0, seed=seed)
            kept = [column.name for column in result.model.columns]  # so neither sees an identifier
            rival, its = timed(peer(seen[kept], is_classes, seed).fit, seen[kept], seen[target])
            guesses = result.model.predict(held).values, rival.predict(held[kept])
            runs.append([*(score(held[target], x) for x in guesses), ours, its])
        a, b, ours, its = np.transpose(runs)
        gap = f"{np.mean(a - b):+.3f} ± {np.std(a - b, ddof=1) / len(a) ** 0.5:.3f}"
        ours, its = statistics.median(ours), statistics.median(its)
        times = spelled(ours), spelled(its), f"{its / ours:.1f}×"
        kind = "accuracy" if is_classes else "R²"
        row(name, kind, f"{a.mean():.3f}", f"{b.mean():.3f}", gap, *times)


def sonar(folder):
    """Gorman and Sejnowski's design: 13 random folds of 16, raw inputs, sigmoids, 300 epochs."""
    widths, reported = [0, 2, 3, 6, 12, 24], [77.1, 81.9, 82.0, 83.5, 84.7, 84.5]
    network = {"activation": "sigmoid", "weight_decays": [0], "standardize": False}
    training = {"optimizer": "sgd", "lr": 0.5, "epochs": 300, "early_stopping": False}
    searches = [
        tg.sizing.search(
            folder / "sonar.csv",
            61,
            widths,
            cv=KFold(13, shuffle=True, random_state=seed),
            seed=seed,
            n_jobs=-1,
            **network,
            **training,
        )
        for seed in range(10)
    ]
    right = 100 - 100 * np.array([[c.errors for c in found.candidates] for found in searches])
    row("Hidden units", *map(str, widths))
    row(*["---"] * 7)
    row("Ours, % right", *(f"{x:.1f}" for x in right.mean((0, 2))))
    row("Deviation over the folds", *(f"{x:.1f}" for x in right.std(2, ddof=1).mean(0)))
    row("Gorman & Sejnowski", *map(str, reported))


def dask(folder):
    """The same search, here and on a cluster of two local workers."""
    import joblib
    from dask.distributed import Client, get_task_stream

    def search():
        table = folder / "winequality-red.csv"
        return tg.sizing.search(table, "quality", depths=[1, 2], weight_decays=[1e-4, 1e-3])

    alone, seconds = timed(search)
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with client, joblib.parallel_config("dask", n_jobs=-1), get_task_stream() as stream:
        search()  # the workers import the package
        shared, shared_seconds = timed(search)
    pairs = zip(alone.candidates, shared.candidates, strict=True)
    print(shared)
    print("The same errors:", all(np.array_equal(a.errors, b.errors) for a, b in pairs))
    print(f"Alone: {spelled(seconds)}.", end=" ")
    print(f"On {len({task['worker'] for task in stream.data})} workers: {spelled(shared_seconds)}.")


def command(*arguments):
    """The time and the peak memory of one run of tinygrad-mlp, and what it printed."""
    start = time.perf_counter()
    words = [sys.executable, "-m", "tinygrad_mlp", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        printed, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    return spelled(time.perf_counter() - start), f"{usage.ru_maxrss / 1e3:,.0f} MB", printed


def write_table(path, rows):
    """17 columns of numbers, 2 of words, and a class that depends on them in a curved way."""
    rng = np.random.default_rng(0)
    for start in range(0, rows, 10_000):  # in pieces, as a child inherits this process's peak
        X = rng.normal(size=(min(10_000, rows - start), 17))
        piece = pd.DataFrame(X.round(4)).add_prefix("x")
        piece["site"], piece["shift"] = (rng.choice(list(x), len(X)) for x in ("ABCDE", "DN"))
        v = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + (piece.site == "A") * X[:, 3]
        piece["outcome"] = np.where(v + rng.normal(0, 0.3, len(X)) > 0, "yes", "no")
        piece.to_csv(path, mode="a", header=not start, index=False)


def large():
    row("Rows", "`train`", "Memory", "Accuracy", "`predict`", "Memory")
    row(*["---"] * 6)
    for rows in (1000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            table, model, out = (Path(scratch, x) for x in ("t.csv", "m.safetensors", "out.csv"))
            write_table(table, rows)
            *training, printed = command("train", table, "--target", "outcome", "--out", model)
            accuracy = printed.partition("accuracy")[2].split()[0]
            predicting = command("predict", model, table, "--out", out)[:2]
            row(f"{rows:,}", *training, accuracy, *predicting)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=["scores", "sonar", "dask", "large"])
    parser.add_argument("folder", type=Path, nargs="?")
    given = parser.parse_args()
    large() if given.job == "large" else globals()[given.job](given.folder)
