"""A profile as the chat that the agent sends."""

from collections.abc import Sequence
from copy import deepcopy

from pydantic import JsonValue

from apexflow.core.examples import Example
from apexflow.core.model import TOKENS_PER_TURN, Message, count_tokens
from apexflow.core.profile import Profile
from apexflow.core.values import as_text


def system_prompt(profile: Profile) -> str:
    """The owner's text, unchanged, and then what was learned."""
    sections = [
        "\n".join([heading, *(f"- {entry.text}" for entry in entries)])
        for heading, entries in (("Rules:", profile.harness), ("Principles:", profile.principles))
        if entries
    ]
    if not sections:
        return profile.prompt
    return profile.prompt + ("\n" if profile.prompt.endswith("\n") else "\n\n") + "\n\n".join(sections)


def input_turns(given: JsonValue) -> list[Message]:
    """An input is text, fields (sent as JSON) or a chat."""
    if isinstance(given, list) and given:
        turns = [turn for turn in given if isinstance(turn, dict) and "role" in turn]
        if len(turns) == len(given):
            return [{**turn, "content": _content(turn.get("content"))} for turn in turns]
    return [{"role": "user", "content": as_text(given)}]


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


def chat(profile: Profile, examples: Sequence[Example], given: JsonValue) -> list[Message]:
    turns: list[Message] = [{"role": "system", "content": system_prompt(profile)}]
    for example in examples:
        turns += [
            {"role": "user", "content": example.input},
            {"role": "assistant", "content": example.output},
        ]
    return turns + input_turns(given)


def cases_note(cases: Sequence[Example]) -> str:
    """What `research` found."""
    return "\n".join(["Similar cases and their answers:", *(f"- {c.input} => {c.output}" for c in cases)])


def example_tokens(example: Example) -> int:
    return count_tokens(example.input) + count_tokens(example.output) + 2 * TOKENS_PER_TURN


def added_tokens(profile: Profile) -> int:
    """The most that the profile adds to the owner's prompt for any one task."""
    total = count_tokens(system_prompt(profile)) - count_tokens(profile.prompt)
    for examples in (profile.examples, profile.topology.cases):
        total += sum(map(example_tokens, examples.fixed))
        total += sum(sorted(map(example_tokens, examples.pool), reverse=True)[: examples.nearest])
    return total
