from contextlib import contextmanager
from threading import Thread

import pytest

from tinygrad_mlp.playground.export import export_site
from tinygrad_mlp.playground.server import Server


@contextmanager
def running(server):
    with server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server():
    with running(Server()) as server:
        yield server


@pytest.fixture(scope="session")
def exported(program, tmp_path_factory):
    """A folder with a site in `www/course/week 3`, and its downloads in `runtime`."""
    program("npm")
    root = tmp_path_factory.mktemp("exported")
    export_site(root / "www/course/week 3", root / "runtime")
    return root
