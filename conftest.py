import numpy as np
import pytest

import tinygrad_mlp as tg


@pytest.fixture(autouse=True)
def names_for_docstring_examples(doctest_namespace):
    doctest_namespace.update(
        np=np, tg=tg, Value=tg.Value, nn=tg.nn, losses=tg.losses, optim=tg.optim
    )
