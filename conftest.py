import numpy as np
import pytest
from hypothesis import settings

import tinygrad_mlp as tg

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def names_for_docstring_examples(doctest_namespace):
    doctest_namespace.update(
        np=np, tg=tg, Value=tg.Value, nn=tg.nn, losses=tg.losses, optim=tg.optim
    )
