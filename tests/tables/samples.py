"""A small made-up table, and ways to write it."""

import csv
import io

import numpy as np

HEADER = ["length", "mass g", "site", "kind"]


def birds(n=90):
    rng = np.random.default_rng(0)
    rows = []
    for k in rng.integers(3, size=n):
        length, mass = 20 + 6 * k + rng.normal(), 1000 + 400 * k + rng.integers(300)
        site = rng.choice(["North bank", "Île, south"])
        rows.append([f"{length:.1f}", f"{mass}", str(site), ["finch", "gull", "swan"][k]])
    return rows


def as_text(rows, separator=",", **options):
    csv.writer(
        text := io.StringIO(), delimiter=separator, lineterminator="\n", **options
    ).writerows(rows)
    return text.getvalue()


def written(folder, content, name="table.csv"):
    path = folder / name
    text = content if isinstance(content, str | bytes) else as_text(content)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def changed(rows, column, change):
    return [[change(cell) if k == column else cell for k, cell in enumerate(row)] for row in rows]
