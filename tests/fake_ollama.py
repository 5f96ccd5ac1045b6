"""A real HTTP server on loopback that answers as Ollama does, with scripted replies.

    with FakeOllama(reply=lambda request: "text") as server:
        ...  # server.host, server.requests

`reply` gets the JSON of a chat request, and returns a text, `CutOff`, `Thought`, `Call`, `Failure` or `Hang`.
`FakeOllama` takes any request. `CurrentOllama` refuses what Ollama 0.40 refuses, going by its source.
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
class Call:
    name: str
    arguments: dict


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
        self.blobs = {}  # the bytes of each uploaded file, by digest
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
            self.blobs[path.rpartition("/")[2]] = body
            return 201, {}
        if path not in ("/api/create", "/api/show", "/api/chat", "/api/delete"):
            return 404, {"error": "page not found"}
        request = json.loads(body)
        if path == "/api/create":
            return self._create(request)
        if tagged(request["model"]) not in self.models:
            return 404, {"error": f"model '{request['model']}' not found"}
        if path == "/api/show":
            return 200, self._show()
        if path == "/api/delete":
            del self.models[tagged(request["model"])]
            return 200, {}
        if request.get("_debug_render_only"):
            return 200, {"_debug_info": {"rendered_template": laid_out(request)}}
        return self._chat(request)

    def _create(self, request):
        self.created.append(request)
        self.models[tagged(request["model"])] = hashlib.sha256(json.dumps(request).encode()).hexdigest()
        return 200, {"status": "success"}

    def _show(self):
        return {"model_info": {"llama.context_length": self.context}} if self.context else {}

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
            case Call(name, arguments):
                message["tool_calls"], text = [{"function": {"name": name, "arguments": arguments}}], ""
            case text:
                pass
        message["content"] = text
        return 200, {"model": request["model"], "message": message, "done": True, "done_reason": reason}


class CurrentOllama(FakeOllama):
    """A token is four characters here. `levels` are the values of `think` that the model knows.

    A model that cannot stop thinking spends `thinks_for` tokens of `num_predict` before it answers.
    """

    def __init__(self, *arguments, levels=(False,), thinks_for=0, **keys):
        super().__init__(*arguments, **keys)
        self.version, self.levels, self.thinks_for = "0.40.12", list(levels), thinks_for

    def _create(self, request):
        files = request.get("files", {})
        if request.get("adapters"):
            return 400, {"error": "LoRA adapters are no longer supported"}
        if any(name.endswith(".safetensors") for name in files):
            if request.get("quantize") not in (None, "int4", "int8", "nvfp4", "mxfp4", "mxfp8"):
                return 400, {"error": f'unsupported quantize type "{request["quantize"]}"'}
            return 503, {"error": "MLX runtime is not available"}
        if request.get("quantize"):
            return 400, {"error": "create-time quantization is only supported for safetensors imports"}
        if not files or not all(self.blobs.get(blob, b"").startswith(b"GGUF") for blob in files.values()):
            return 400, {"error": "supplied file was not in GGUF format"}
        return super()._create(request)

    def _show(self):
        return super()._show() | {"thinking": {"values": self.levels, "default": self.levels[-1]}}

    def _chat(self, request):
        options, think = request["options"], request.get("think")
        if think and self.levels == [False]:
            return 400, {"error": f'"{request["model"]}" does not support thinking'}
        if request.get("format") not in (None, "", "json") and not isinstance(request["format"], dict):
            return 500, {"error": "invalid format"}
        read = sum(len(message["content"]) // 4 for message in request["messages"])
        if read >= options["num_ctx"] and request.get("truncate") is False:
            said = f"request ({read} tokens) exceeds the available context size ({options['num_ctx']} tokens)"
            inner = {"code": 400, "message": said, "type": "exceed_context_size_error"}
            return 400, {"error": json.dumps({"error": inner})}
        status, answer = super()._chat(request)
        if status != 200:
            return status, answer
        message = answer["message"]
        if think or False not in self.levels:
            message["thinking"] = "Hmm " * self.thinks_for
        room, written = 4 * min(options["num_predict"], options["num_ctx"] - read), 0
        for part in [part for part in ("thinking", "content") if part in message]:
            if len(message[part]) > room - written:
                message[part], answer["done_reason"] = message[part][: room - written], "length"
            written += len(message[part])
        return 200, answer | {"prompt_eval_count": read, "eval_count": -(-written // 4)}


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

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


def laid_out(request):
    def said(turn):
        return turn["content"] + "".join(json.dumps(call["function"]) for call in turn.get("tool_calls", ()))

    tools = "".join(f"<tool>{tool['function']['name']}" for tool in request["tools"])
    return (
        tools + "".join(f"<{turn['role']}>{said(turn)}<end>" for turn in request["messages"]) + "<assistant>"
    )


def tagged(name):
    return name if ":" in name else f"{name}:latest"
