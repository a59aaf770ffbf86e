"""Fits NIST's nonlinear regression sets with SciPy and `tg.jacobian`.

Usage: python benchmarks/nist.py FOLDER, where the folder holds NIST's .dat files.
"""

import re
import sys
from pathlib import Path

import numpy as np
from harness import row
from scipy.optimize import least_squares

import tinygrad_mlp as tg

MODELS = {
    "Eckerle4": lambda b, x: b[0] / b[1] * tg.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "Misra1a": lambda b, x: b[0] * (1 - tg.exp(-b[1] * x)),
    "Rat43": lambda b, x: b[0] / (1 + tg.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Thurber": lambda b, x: (
        (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)
    ),
}


def fit(path):
    text, model = path.read_text(), MODELS[path.stem]
    starts = np.array(re.findall(r"^ +b\d+ = +(\S+) +(\S+)", text, re.M), float).T
    certified = float(re.search(r"Residual Sum of Squares: +(\S+)", text)[1])
    y, x = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T

    def residuals(b):
        return model(b, x) - y

    tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "max_nfev": 10_000}
    fits = (least_squares(residuals, start, tg.jacobian(residuals), **tight) for start in starts)
    row(path.stem, f"{certified:.10e}", *(f"{abs(2 * f.cost / certified - 1):.0e}" for f in fits))


if __name__ == "__main__":
    row("Set", "Certified residual", "Relative error from start 1", "from start 2")
    for name in MODELS:
        fit(Path(sys.argv[1], f"{name}.dat"))
