"""The perceptron's family: the MLP's ancestors, and its statistical cousins.

All that learn are scikit-learn estimators. Each file's docstring gives the rule, the original
paper and the link to the MLP.
"""

from ..extras import require

require("sklearn", "all")

from .adaline import Adaline  # noqa: E402
from .hebb import Hebb  # noqa: E402
from .mcculloch_pitts import McCullochPitts  # noqa: E402
from .perceptron import Perceptron  # noqa: E402

__all__ = ["Adaline", "Hebb", "McCullochPitts", "Perceptron"]
