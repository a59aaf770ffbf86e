import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tinygrad_mlp.playground.server import MOST_BYTES, MOST_TABS, Server

JSON = {"Content-Type": "application/json"}


def send(address, path, body=None, headers=JSON):
    with closing(HTTPConnection(*address, timeout=30)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()


def ask(address, tab, action, **settings):
    message = json.dumps({"action": action, "settings": settings})
    return json.loads(send(address, f"/ask/{tab}", message)[1])


def test_it_listens_on_loopback_alone(server):
    assert server.socket.getsockname()[0] == "127.0.0.1"


def test_it_serves_the_page_and_no_other_file(server):
    assert b"<title>Backpropagation" in send(server.server_address, "/?from=slides")[1]
    for path in ("/../server.py", "/%2e%2e/server.py", "/page/main.js", "/worker.js", "/ask/a"):
        assert send(server.server_address, path)[0] == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.example", "Origin": "http://localhost.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_origins_and_host_names_are_refused(server, headers, status):
    assert send(server.server_address, "/", None, headers)[0] == status
    assert send(server.server_address, "/ask/a", b"", JSON | headers)[0] == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Length": str(MOST_BYTES + 1)}, 413),
        ({"Content-Length": "-1"}, 411),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_a_bad_request_is_refused_before_its_body_is_read(server, headers, status):
    assert send(server.server_address, "/ask/a", b"", JSON | headers)[0] == status


def test_the_largest_settings_fit_in_a_request(server):
    points = ";".join(["-9.99,-9.99,1"] * 300)
    frame = ask(server.server_address, "a", "run", layers="8,8,8,8,8,8", points=points)
    assert frame["scores"][0]["of"] == 400


def test_tabs_at_the_same_time_learn_as_each_would_alone(server):
    def train(tab, task):
        return [ask(server.server_address, tab, "step", task=task) for _ in range(10)][-1]

    with ThreadPoolExecutor() as pool:
        together = list(pool.map(train, "abc", ["xor", "moons", "xor"]))
    assert together == list(map(train, "def", ["xor", "moons", "xor"]))
    assert [frame["steps"] for frame in together] == [10] * 3


def test_only_the_longest_idle_tab_is_forgotten_and_it_is_told(server):
    for tab in ["busy", "idle", "busy", *range(MOST_TABS - 1)]:
        ask(server.server_address, tab, "step")
    busy, idle = (ask(server.server_address, tab, "show") for tab in ("busy", "idle"))
    assert (busy["steps"], busy["is_new"], idle["steps"], idle["is_new"]) == (2, False, 0, True)


def test_a_port_in_use_is_named(server):
    with pytest.raises(OSError, match="Try --port 0"):
        Server(server.server_address[1])


def test_the_command_serves_lessons_without_any_extra():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(sys.argv[1].split())); del sys.argv[1]\n"
        "from tinygrad_mlp.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "matplotlib numba pandas scipy sklearn"]
    command += ["playground", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = int(process.stdout.readline().split("127.0.0.1:")[1].split("/")[0])
            assert "<svg" in ask(("127.0.0.1", port), "a", "explain")["lesson"]["html"]
        finally:
            process.terminate()
