"""A model server on loopback that answers from a script and records each request."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.clients.wire import STREAMS, gemini_reply


class Request(NamedTuple):
    path: str
    headers: dict
    body: dict

    @property
    def model(self):
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def tools(self):
        """The names of the tools on offer. Codex lists them among its input."""
        holders = [self.body, *self.body.get("input", [])]
        return [name for holder in holders for name in _names(holder.get("tools", []))]

    @property
    def recalled(self):
        """The blocks of memory in it, as JSON spells them. Gemini CLI escapes their brackets."""
        return re.findall(r"memoryd note=.*?(?:<|&lt;)/memoryd", json.dumps(self.body))

    def mentions(self, text):
        """How often the request holds the text."""
        return json.dumps(self.body).count(json.dumps(text)[1:-1])


def _names(tools):
    for tool in tools:
        if group := tool.get("tools") or tool.get("functionDeclarations"):
            yield from _names(group)
        else:
            yield tool.get("function", tool).get("name", "")


def _side_reply(request):
    """For a request with no tools: a title, or the score by which Gemini CLI picks its model."""
    if request.mentions("complexity_score"):
        return json.dumps({"complexity_reasoning": "Several steps.", "complexity_score": 90})
    return "A title"


class ScriptedModel(ThreadingHTTPServer):
    """Set `script` to a function from a Request to a reply: a string or a `wire.Call`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.script = lambda request: "Understood."
        self.side_script = _side_reply  # For a request with no tools.

    def __enter__(self):
        Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def save(self, path):
        path.write_text("".join(f"{json.dumps(request._asdict())}\n" for request in self.requests))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Codex tries a WebSocket first, and gives up at once only on this answer."""
        status = "426 Upgrade Required" if "Upgrade" in self.headers else "404 Not Found"
        self.wfile.write(
            f"HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n".encode()
        )

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        api = path.rpartition(":")[2]  # Gemini's paths have the model, a colon and the method.
        if api not in (*STREAMS, "generateContent"):
            self.send_error(404)
            return
        request = Request(path, dict(self.headers), json.loads(body))
        self.server.requests.append(request)
        reply = (self.server.script if request.tools else self.server.side_script)(request)
        self.send_response(200)
        self.send_header(
            "Content-Type", "text/event-stream" if api in STREAMS else "application/json"
        )
        self.end_headers()
        events = STREAMS[api](reply, request.model) if api in STREAMS else [gemini_reply(reply)]
        for event in events:
            self.wfile.write(event.encode())

    def log_message(self, *_):
        pass
