"""A profile as the chat that the agent sends."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from apexflow.core.examples import EMBEDDER_FORMAT, Example, Examples
from apexflow.core.model import TOKENS_PER_TURN, Message, count_tokens
from apexflow.core.texts import Texts
from apexflow.core.topology import Topology
from apexflow.core.values import as_text

OTHER_CHAT = (
    "is a chat whose turns do not all have `role` and `content`, so `messages` will not hold those turns "
    "as they are. Give it in OpenAI's chat form."
)


@dataclass(frozen=True)
class Setup:
    """What the agent is given under a profile, whatever the task. Each slot adds its part."""

    texts: Texts
    sections: tuple[str, ...] = ()
    """They follow the prompt."""
    examples: Examples = field(default_factory=Examples)
    topology: Topology = field(default_factory=Topology)
    model: str | None = None
    """The one to serve it with, in place of the agent's own. A request and a release name it."""

    @property
    def prompt(self) -> str:
        return self.texts.prompt

    @property
    def system_prompt(self) -> str:
        gap = "" if not self.sections else "\n" if self.prompt.endswith("\n") else "\n\n"
        return self.prompt + gap + "\n\n".join(self.sections)

    @property
    def embedders(self) -> set[str]:
        return {self.examples.embedder, self.topology.cases.embedder} - {""}

    @property
    def export_version(self) -> int:
        """The first version of the exported file that can hold it."""
        if not self.texts.is_prompt_alone or self.examples.by_pairs or self.topology.cases.by_pairs:
            return 3
        if self.embedders:
            return EMBEDDER_FORMAT
        by_answer = self.examples.by_answer or self.topology.cases.by_answer
        return 2 if by_answer or any(each.tool_call for each in self.topology.contracts.values()) else 1

    @property
    def most_tokens(self) -> int:
        total = count_tokens(replace(self.texts, prompt=self.system_prompt).whole)
        for examples in (self.examples, self.topology.cases):
            total += sum(map(example_tokens, examples.fixed))
            total += sum(sorted(map(example_tokens, examples.pool), reverse=True)[: examples.nearest])
        return total


def chat(system_prompt: str, examples: Sequence[Example], given: JsonValue) -> list[Message]:
    turns: list[Message] = [{"role": "system", "content": system_prompt}]
    for each in examples:
        turns += [{"role": "user", "content": each.input}, {"role": "assistant", "content": each.output}]
    return turns + input_turns(given)


def input_turns(given: JsonValue) -> list[Message]:
    """An input is text, fields (sent as JSON) or a chat."""
    if isinstance(given, list) and given:
        turns = [turn for turn in given if isinstance(turn, dict) and "role" in turn]
        if len(turns) == len(given):
            return [{**turn, "content": _content(turn.get("content"))} for turn in turns]
    return [{"role": "user", "content": as_text(given)}]


def is_other_chat(given: JsonValue) -> bool:
    """Whether it is a chat in a form other than OpenAI's, such as Gemini's, LangChain's or a response's."""
    turns = [turn for turn in given if isinstance(turn, dict)] if isinstance(given, list) else []
    is_chat = any("role" in turn or turn.get("type") == "human" for turn in turns)
    return is_chat and any(
        "role" not in turn or (turn.get("parts") and not turn.get("content")) for turn in turns
    )


def starts_with_prompt(given: JsonValue) -> bool:
    first = given[0] if isinstance(given, list) and given else None
    return isinstance(first, dict) and first.get("role") in ("system", "developer")


def _content(given: JsonValue) -> JsonValue:
    """Content parts, such as a text beside an image, stay as they are: only the owner's model knows them."""
    parts = given if isinstance(given, list) else []
    if parts and all(isinstance(part, dict) and part.keys() & {"type", "text"} for part in parts):
        return deepcopy(parts)
    return as_text(given or "")


def turn_text(turn: Message) -> str:
    """Its words, without images and other parts."""
    if isinstance(content := turn["content"], str):
        return content
    return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))


def input_text(given: JsonValue) -> str:
    return "\n".join(turn_text(turn) for turn in input_turns(given) if turn["role"] == "user")


def cases_note(cases: Sequence[Example]) -> str:
    """What `research` found."""
    return "\n".join(["Similar cases and their answers:", *(f"- {c.input} => {c.output}" for c in cases)])


def example_tokens(example: Example) -> int:
    return count_tokens(example.input) + count_tokens(example.output) + 2 * TOKENS_PER_TURN
