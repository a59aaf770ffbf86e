"""Frames a second in the playground, served and exported. Needs Chromium, and npm for the export.

A frame counts when the page has drawn new weights and the browser is about to paint them.
"""

import shutil
import statistics
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from harness import row, spelled
from playwright.sync_api import sync_playwright

from tinygrad_mlp.playground.export import export_site
from tinygrad_mlp.playground.server import Server

CASES = {
    "Default": "",
    "Default, at speed fast": "speed=fast",
    "Largest": "layers=8,8,8,8,8,8&samples=400&optimizer=adam&lr=0.001&batch=10",
}
WATCH = """async (seconds) => {
    const step = () => Number(document.getElementById("steps").textContent.replaceAll(",", ""));
    const [first, start] = [step(), performance.now()];
    let [frames, last] = [0, first];
    while (performance.now() - start < 1000 * seconds) {
        await new Promise(requestAnimationFrame);
        frames += step() !== last;
        last = step();
    }
    return [frames, last - first].map((n) => (1000 * n) / (performance.now() - start));
}"""


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


def measure(browser, url):
    with browser.new_page(viewport={"width": 1280, "height": 720}) as page:
        start = time.perf_counter()
        page.goto(url)
        page.wait_for_function("() => !document.body.className", timeout=120_000)
        loading = time.perf_counter() - start
        page.click("#play")
        page.wait_for_timeout(500)
        return *page.evaluate(WATCH, 3), loading


def table(browser, urls):
    row("Network", "Python", "Frames a second", "Steps a second", "Start")
    row(*["---"] * 5)
    for case, settings in CASES.items():
        for transport, url in urls.items():
            rounds = [measure(browser, f"{url}#{settings}") for _ in range(3)]
            frames, steps, loading = map(statistics.median, zip(*rounds, strict=True))
            row(case, transport, f"{frames:.0f}", f"{steps:,.0f}", spelled(loading))


if __name__ == "__main__":
    with TemporaryDirectory() as site, sync_playwright() as playwright:
        export_site(Path(site))
        served = Server()
        host = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=site))
        for server in (served, host):
            Thread(target=server.serve_forever, daemon=True).start()
        table(
            playwright.chromium.launch(executable_path=shutil.which("chromium")),
            {"served": served.url, "exported": f"http://127.0.0.1:{host.server_port}/"},
        )
