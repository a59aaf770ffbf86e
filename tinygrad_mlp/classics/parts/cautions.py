"""The ways a model says that its answer needs care."""

import warnings

from sklearn.exceptions import ConvergenceWarning


class CollinearityWarning(UserWarning):
    """A column is constant, or follows from the others, so its effect cannot be measured."""


class SeparationWarning(ConvergenceWarning):
    """The likelihood has no maximum: some weights grow for as long as fitting goes on."""


class ExtrapolationWarning(UserWarning):
    """A curve was asked about inputs far from those it was fitted to."""


def warn_unfinished(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
