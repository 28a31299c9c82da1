"""An HTTP server on loopback that can break connections."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class TargetBuild(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {}  # content by name
        self.redirects = {}
        self.cuts = []  # how many bytes each of the next answers gets before its connection closes
        self.ranges = self.etags = True
        self.requests = []

    def url(self, name, login=""):
        return f"http://{login}127.0.0.1:{self.server_port}/{name}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, name = self.server, self.path[1:].partition("?")[0]
        site.requests.append({"path": self.path, **self.headers})
        if name in site.redirects:
            return self.answer(302, {"Location": site.redirects[name]})
        if name not in site.files:
            return self.answer(404, {})
        content = site.files[name]
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        headers = {"ETag": tag} if site.etags else {}
        if not (site.ranges and "Range" in self.headers and self.headers.get("If-Range", tag) == tag):
            return self.answer(200, headers, content)
        start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        if start >= len(content):
            return self.answer(416, {})
        headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return self.answer(206, headers, content[start:])

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: self.server.cuts.pop(0)] if self.server.cuts else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with TargetBuild() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
