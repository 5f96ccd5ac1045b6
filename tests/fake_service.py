"""A real HTTP server on loopback that answers each POST as the test says.

`answer` gets the JSON of the request, and returns JSON for a 200, or a `Response`.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    status: int
    body: object = ""
    """Text, or an iterable of texts to send one by one."""
    headers: dict = field(default_factory=dict)


def completion(content, reason="stop", **message):
    """As an OpenAI-compatible endpoint answers."""
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": "fake"}
    return {**head, "choices": [{**choice, "finish_reason": reason}]}


def in_turn(*answers):
    """Each once, and then the last for ever."""
    left = list(answers)
    return lambda request: left.pop(0) if left[1:] else left[0]


class FakeService:
    def __init__(self, answer, models=None):
        """`models` is its answer to a GET."""
        self.models = models or Response(404)
        self.answer, self.requests, self.headers, self.paths = answer, [], [], []
        self.closing = threading.Event()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        fake, request = self.server.fake, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        fake.requests.append(request)
        fake.headers.append(self.headers)
        fake.paths.append(self.path)
        self.send(fake.answer(request))

    def do_GET(self):
        self.send(self.server.fake.models if self.path.startswith("/v1/models") else Response(404))

    def send(self, given):
        response = given if isinstance(given, Response) else Response(200, json.dumps(given))
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in {"Content-Type": "application/json", **response.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for part in [response.body] if isinstance(response.body, str) else response.body:
                self.wfile.write(part.encode())

    def log_message(self, *_):
        pass
