"""A scripted chat model on a loopback port. It speaks OpenAI's API and Anthropic's."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    text: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_short: bool = False
    usage: bool = True
    body: bytes | None = None  # Sent in place of a completion.
    hang: bool = False


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    size: int
    tokens: int = 0  # What it was billed.

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


class ChatServer(ThreadingHTTPServer):
    """Gives the script's answers in order, then the last for ever.

    Each is a text, an `Answer`, or a function from the `Request` to one of those.
    """

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = list(script)
        self.requests = []
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        step = step(request) if callable(step) else step
        return Answer(step) if isinstance(step, str) else step


@contextmanager
def chat_server(*script):
    with ChatServer(script) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, json.loads(data), len(data))
        answer = self.server.answer(request)
        if answer.hang:
            self.server.closing.wait()
            return
        body = json.dumps(_reply(request, answer)).encode() if answer.body is None else answer.body
        self.send_response(answer.status)
        fixed = {"content-type": "application/json", "content-length": len(body)}
        for name, value in (fixed | answer.headers).items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # A client may stop reading a long reply.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *args):
        pass


def _reply(request, answer):
    if answer.status != 200:
        return {"error": {"message": "scripted failure"}}
    read, written = request.size // 4, len(answer.text) // 4
    request.tokens = read + written
    if request.path.endswith("/messages"):
        usage = {"input_tokens": read, "output_tokens": written}
        reply = {
            "content": [{"type": "text", "text": answer.text}],
            "stop_reason": "max_tokens" if answer.cut_short else "end_turn",
        }
    else:
        usage = {"prompt_tokens": read, "completion_tokens": written}
        message = {"role": "assistant", "content": answer.text}
        finish = "length" if answer.cut_short else "stop"
        reply = {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    return reply | ({"usage": usage} if answer.usage else {})
