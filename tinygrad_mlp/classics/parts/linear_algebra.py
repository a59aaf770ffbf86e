"""Factorisations that stay accurate when columns are constant, collinear or in odd units."""

from typing import Any

import numpy as np


def inverse(matrix: Any) -> Any:
    """The nudge, at the level of rounding, keeps this finite where rows have lost all weight."""
    return np.linalg.inv(matrix + np.diag(1e-15 * np.diag(matrix) + 1e-300))


def triangle(X: Any) -> Any:
    """The R of X = QR. Its few rows give the columns the lengths and angles they have in X."""
    return np.linalg.qr(X, mode="r")


def independent_columns(X: Any, least: Any) -> list[int]:
    """Left to right, each column that lies further than `least` from the span of those kept."""
    rest = triangle(X)
    if len(rest) == X.shape[1] and np.all(abs(np.diag(rest)) > least):
        return list(range(len(rest)))
    kept: list[int] = []
    for j, threshold in enumerate(np.broadcast_to(least, X.shape[1])):
        distance = np.linalg.norm(rest[:, j])
        if distance > threshold and len(kept) < len(rest):
            kept.append(j)
            unit = rest[:, j] / distance
            rest[:, j:] -= np.outer(unit, unit @ rest[:, j:])
    return kept


def whitening(X: Any, weights: Any, decay: float = 0.0, tol: float = 1e-10) -> tuple[Any, Any]:
    """The centre and matrix that make (X − centre) @ matrix uncorrelated, with variance 1.

    A column's row of the matrix is 0 if, to within `tol`, it follows from those before it.
    With `decay` added to each variance, no column does.
    """
    shares = weights / weights.sum()
    rows = X - X[0]  # a constant column is then exactly 0, with no rounding to magnify
    mean = shares @ rows
    centre, rows = X[0] + mean, (rows - mean) * np.sqrt(shares)[:, None]
    if decay:
        rows = np.vstack([rows, np.sqrt(decay) * np.eye(len(centre))])
    R = triangle(rows)
    rounding = tol * np.linalg.norm(R, axis=0) + 1e-13 * abs(centre)
    kept = independent_columns(R, 0.0 if decay else rounding)
    matrix = np.zeros((len(centre), len(kept)))
    matrix[kept] = np.linalg.inv(triangle(R[:, kept]))
    return centre, matrix


def principal_axes(Z: Any) -> tuple[Any, Any]:
    """For centred rows: the standard deviation along each axis, largest first, and the axes as
    columns. A deviation that is only rounding comes back as 0."""
    if len(Z) < Z.shape[1]:
        _, singular, rows = np.linalg.svd(Z, full_matrices=False)
        squares, axes = singular**2, rows.T
    else:
        squares, axes = (part[..., ::-1] for part in np.linalg.eigh(Z.T @ Z))
    squares = np.where(squares > 1e-15 * len(squares) * squares[0], squares, 0.0)
    return np.sqrt(squares / len(Z)), axes
