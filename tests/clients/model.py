"""A model server on loopback that answers from a script and records each request."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.clients.wire import STREAMS


class Request(NamedTuple):
    path: str
    headers: dict
    body: dict

    @property
    def tools(self):
        """The names of the tools on offer."""
        return [tool.get("function", tool).get("name", "") for tool in self.body.get("tools", [])]

    def mentions(self, text):
        return json.dumps(text)[1:-1] in json.dumps(self.body)


class ScriptedModel(ThreadingHTTPServer):
    """Set `script` to a function from a Request to a reply: a string or a `wire.Call`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.script = lambda request: "Understood."

    def __enter__(self):
        Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def save(self, path):
        path.write_text("".join(f"{json.dumps(request._asdict())}\n" for request in self.requests))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        if path not in STREAMS:
            self.send_error(404)
            return
        request = Request(path, dict(self.headers), json.loads(body))
        self.server.requests.append(request)
        reply = self.server.script(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in STREAMS[path](reply, request.body["model"]):
            self.wfile.write(event.encode())

    def log_message(self, *_):
        pass
