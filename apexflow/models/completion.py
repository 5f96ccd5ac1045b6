"""What an OpenAI-compatible endpoint sends with status 200. It is not always an answer."""

import re
from typing import Any

from pydantic import BaseModel, field_validator

from apexflow.core.model import Usage, count_tokens
from apexflow.core.spend import amount
from apexflow.core.tools import calls_as_text, calls_of

SPECIAL_TOKENS = 16
"""What a server may count in a reply beyond its text."""
REFUSED = ("content_filter", "refusal", "safety", "recitation", "prohibited_content")
CUT_OFF = ("length", "max_tokens", "model_context_window_exceeded")
BROKEN_CALL = "malformed_function_call"
"""Gemini says this in place of a call that it cannot read. The agent did answer, and wrongly."""


class AssistantTurn(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: Any = None
    reasoning: Any = None
    reasoning_content: Any = None

    @field_validator("content", mode="before")
    @classmethod
    def _joined(cls, given: Any) -> Any:
        """Some services send a list of parts, with the model's reasoning among them."""
        if not isinstance(given, list):
            return given
        parts = (each for each in given if isinstance(each, dict) and each.get("type") == "text")
        return "".join(str(each.get("text") or "") for each in parts)


class Choice(BaseModel):
    message: AssistantTurn | None = None
    finish_reason: str | None = None
    error: Any = None


class Details(BaseModel):
    reasoning_tokens: int | None = None


class TokenCounts(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    completion_tokens_details: Details | None = None
    cost: Any = None
    """OpenRouter reports it."""
    is_byok: bool | None = None
    """Whether OpenRouter used the owner's own key. Its `cost` is then only its fee."""
    cost_details: dict[str, Any] | None = None

    @property
    def money(self) -> float | None:
        if not self.is_byok:
            return amount(self.cost)
        billed = amount((self.cost_details or {}).get("upstream_inference_cost"))
        return None if billed is None else billed + (amount(self.cost) or 0)


class Completion(BaseModel):
    choices: list[Choice] | None = None
    usage: TokenCounts | None = None
    error: Any = None

    @property
    def fault(self) -> Any:
        """An error that came after the status was sent, as OpenRouter's do."""
        unnamed = self._choice.finish_reason == "error" and "the model stopped with an error"
        return self.error or self._choice.error or unnamed

    @property
    def refusal(self) -> str | None:
        return self._turn.refusal or (self._reason if self._reason.startswith(REFUSED) else None)

    @property
    def calls(self) -> str:
        return calls_as_text(calls_of(dict(self._turn)))

    @property
    def text(self) -> str:
        return self.calls or self._turn.content or (f"[{BROKEN_CALL}]" if BROKEN_CALL in self._reason else "")

    @property
    def reasoning(self) -> str:
        return str(self._turn.reasoning or self._turn.reasoning_content or "")

    @property
    def finished(self) -> bool:
        return self._reason not in CUT_OFF

    def used(self, prompt_tokens: int) -> Usage:
        """`prompt_tokens` is our estimate, for a server that counts nothing."""
        counts = self.usage or TokenCounts()
        seen = count_tokens(self.reasoning + self.text)
        money = counts.money
        if not counts.prompt_tokens:
            return Usage(input_tokens=prompt_tokens, output_tokens=seen, estimated=True, money=money)
        # Gemini counts reasoning in the total alone, and Anthropic in the completion without saying so.
        written = counts.completion_tokens or 0
        output = max(written, (counts.total_tokens or 0) - counts.prompt_tokens)
        unseen = output - seen if output > _most_tokens(self.text) and not self.reasoning else 0
        named = (counts.completion_tokens_details or Details()).reasoning_tokens
        return Usage(
            input_tokens=counts.prompt_tokens,
            output_tokens=output,
            reasoning_tokens=named or output - written or unseen,
            money=money,
        )

    @property
    def _choice(self) -> Choice:
        return self.choices[0] if self.choices else Choice()

    @property
    def _reason(self) -> str:
        return (self._choice.finish_reason or "").lower()

    @property
    def _turn(self) -> AssistantTurn:
        return self._choice.message or AssistantTurn()


def _most_tokens(text: str) -> int:
    """Generous for any tokenizer: outside words, each byte may be a token."""
    others = re.sub(rb"[A-Za-z ]", b"", text.encode(errors="replace"))
    return count_tokens(text) + len(others) + SPECIAL_TOKENS
