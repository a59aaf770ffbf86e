import os

import numpy as np
import pytest

import tinygrad_mlp as tg


@pytest.fixture(autouse=True, scope="session")
def compile_into_a_scratch_folder(tmp_path_factory):
    os.environ["TINYGRAD_MLP_CACHE"] = str(tmp_path_factory.mktemp("compiled"))


@pytest.fixture(autouse=True)
def names_for_docstring_examples(doctest_namespace):
    doctest_namespace.update(
        np=np, tg=tg, Value=tg.Value, nn=tg.nn, losses=tg.losses, optim=tg.optim
    )
