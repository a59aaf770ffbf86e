"""Serves the page to this computer alone, with a `Playground` for each tab."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import PurePath
from socketserver import ThreadingTCPServer
from threading import Lock
from typing import Any

from .assets import MEDIA_TYPES, page_files
from .playground import Playground

MOST_BYTES, MOST_TABS = 32_000, 32
#: Any other name may be a stranger's, made to point at this computer.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
TAB = re.compile(r"/ask/([\w-]{1,64})")
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingTCPServer):
    daemon_threads = True
    # For a quick restart. On Windows, it would let two servers share a port.
    allow_reuse_address = os.name != "nt"

    def __init__(self, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise OSError(f"Cannot use port {port}: {error.strerror}. Try --port 0.") from None
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"
        self.files = {f"/{name}": content for name, content in page_files("served").items()}
        self._playground = lru_cache(MOST_TABS)(lambda tab: Playground())
        self._lock = Lock()

    def answer(self, tab: str, message: str) -> str:
        with self._lock:
            return self._playground(tab).answer(message)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    # One connection carries frame after frame, each sent at once.
    protocol_version, disable_nagle_algorithm, timeout = "HTTP/1.1", True, 60

    def handle(self) -> None:
        with suppress(ConnectionError):  # a tab was closed
            super().handle()

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        host = self.headers.get("Host", "")
        own = f"http://{host}"
        if OWN_HOST.fullmatch(host) and self.headers.get("Origin", own) == own:
            return True
        self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open the page at {self.server.url}")
        return False

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        path = "/index.html" if path == "/" else path
        if path in self.server.files:
            self._send(self.server.files[path], MEDIA_TYPES[PurePath(path).suffix])
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        tab, length = TAB.fullmatch(self.path), self.headers.get("Content-Length", "")
        if not tab:
            self.send_error(HTTPStatus.NOT_FOUND)
        elif self.headers.get_content_type() != "application/json":  # which no form can send
            self.send_error(HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
        elif not re.fullmatch(r"[0-9]{1,18}", length):
            self.send_error(HTTPStatus.LENGTH_REQUIRED)
        elif int(length) > MOST_BYTES:
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        else:
            message = self.rfile.read(int(length)).decode(errors="replace")
            self._send(self.server.answer(tab[1], message).encode(), "application/json")

    def _send(self, content: bytes, media_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        own = {"Content-Type": f"{media_type}; charset=utf-8", "Content-Length": str(len(content))}
        for name, value in (HEADERS | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Sixty lines a second would bury the address."""
