"""A real HTTP server on loopback that answers as Ollama does, with scripted replies.

    with FakeOllama(reply=lambda request: "text") as server:
        ...  # server.host, server.requests

`reply` gets the JSON of a chat request, and returns a text, `CutOff`, `Thought`, `Failure` or `Hang`.
"""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class CutOff:
    text: str


@dataclass
class Thought:
    thinking: str
    text: str = ""


@dataclass
class Failure:
    status: int = 500
    error: str = "the model runner stopped"


class Hang:
    """No answer for as long as the server runs."""


class FakeOllama:
    def __init__(self, reply=lambda request: "ok", *, models=("writer", "agent"), context=32768):
        self.reply = reply
        self.models = {tagged(name): hashlib.sha256(name.encode()).hexdigest() for name in models}
        self.context = context  # None: /api/show says nothing of it
        self.version = "0.24.0"  # None: there is no /api/version
        self.requests = []  # the JSON of each chat request, in order
        self.created = []  # the JSON of each create request
        self.closing = threading.Event()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.fake = self
        self.host = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, body):
        if path == "/api/version" and self.version:
            return 200, {"version": self.version}
        if path == "/api/tags":
            return 200, {"models": [{"name": n, "model": n, "digest": d} for n, d in self.models.items()]}
        if path.startswith("/api/blobs/"):
            return 201, {}
        if path not in ("/api/create", "/api/show", "/api/chat"):
            return 404, {"error": "page not found"}
        request = json.loads(body)
        if path == "/api/create":
            self.created.append(request)
            self.models[tagged(request["model"])] = hashlib.sha256(body).hexdigest()
            return 200, {"status": "success"}
        if tagged(request["model"]) not in self.models:
            return 404, {"error": f"model '{request['model']}' not found"}
        if path == "/api/show":
            return 200, {"model_info": {"llama.context_length": self.context}} if self.context else {}
        return self._chat(request)

    def _chat(self, request):
        self.requests.append(request)
        message, reason = {"role": "assistant"}, "stop"
        match self.reply(request):
            case Hang():
                self.closing.wait()
                return 503, {"error": "closing"}
            case Failure(status, error):
                return status, {"error": error}
            case CutOff(text):
                reason = "length"
            case Thought(thinking, text):
                message["thinking"] = thinking
            case text:
                pass
        message["content"] = text
        return 200, {"model": request["model"], "message": message, "done": True, "done_reason": reason}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.fake.answer(self.path, body)
        if self.server.fake.closing.is_set():
            return
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def tagged(name):
    return name if ":" in name else f"{name}:latest"
