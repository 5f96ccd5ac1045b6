"""Chats as tokens. Ollama lays each out itself, so a model is trained on the text that it is served."""

import json
from collections.abc import Sequence
from pathlib import Path

import ollama

from apexflow.core.errors import InputError
from apexflow.core.model import Message
from apexflow.core.tools import Tool, in_words
from apexflow.models.client import connect
from apexflow.models.lora.packing import TokenTurn
from apexflow.models.ollama import NO_TOOLS, OllamaModel, as_ollama_turn

MARK = "@@apexflow@@"


class Layout:
    def __init__(self, model: OllamaModel, base: Path) -> None:
        from transformers import AutoTokenizer

        self.model, self.tokenizer = model, AutoTokenizer.from_pretrained(base, trust_remote_code=False)
        self._replies: dict[str, str] = {}

    def turn(self, messages: Sequence[Message], tools: Sequence[Tool]) -> TokenTurn:
        """The last message is the reply to learn."""
        *asked, reply = messages
        prompt, written = self.text(asked, tools), self._reply(reply, tools)
        return TokenTurn(
            self.tokenizer.encode(prompt), self.tokenizer.encode(written, add_special_tokens=False)
        )

    def _reply(self, reply: Message, tools: Sequence[Tool]) -> str:
        """What the template writes between two marks, as far as the token that ends a turn."""
        if (key := json.dumps(reply)) not in self._replies:
            user = {"role": "user", "content": MARK}
            marked = reply | {"content": MARK + reply["content"]}
            between = self.text([user, marked, user], tools).split(MARK)[-2]
            written, end, _ = between.partition(self.tokenizer.eos_token or MARK)
            if not end:
                raise InputError(
                    "The chat format of `base` under [weights] does not end a reply with the model's last "
                    "token. Name a model that was tuned for chat, such as one whose name ends in -Instruct."
                )
            # A reply with calls alone is joined to its mark by a line break where tools are told in words.
            self._replies[key] = written.lstrip() + end
        return self._replies[key]

    def text(self, messages: Sequence[Message], tools: Sequence[Tool]) -> str:
        model = self.model
        options = {**(model.options or {}), "num_ctx": model.usual_context, "num_predict": 1}
        request = {"model": model.name, "think": model.think, "options": options, "tools": list(tools)}
        try:
            text = connect(model.host, model.timeout).lay_out(
                request | {"messages": list(map(as_ollama_turn, messages))}
            )
        except ollama.ResponseError as error:
            if not (tools and NO_TOOLS in str(error)):
                raise
            return self.text(in_words(messages, tools), ())
        if not text:
            raise InputError(
                "This Ollama does not say how it lays out a chat, which training needs. Update it."
            )
        return text
