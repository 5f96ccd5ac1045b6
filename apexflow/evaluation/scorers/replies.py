"""Finds the answer in a reply, for every scorer. Each search takes time linear in the reply's length.

Which part of a reply is its answer never depends on the expected value, so a reply gains nothing by
offering several.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from pydantic import JsonValue

from apexflow.core.values import normalise
from apexflow.files.json_values import parse_whole
from apexflow.files.response import response_steps

READING = "reading-5"
"""Change it whenever a reply would score otherwise, so that no comparison holds scores of two kinds."""

_THOUGHT = "think|thinking|thought|reasoning|scratchpad"
THOUGHT_MARK = re.compile(rf"(?<!`)<(/?)(?:{_THOUGHT})>|\[(/?)THINK\]", re.I)
FINAL_CHANNEL = "<|channel|>final<|message|>"
END_OF_TURN = re.compile(r"(?:<\|(?:im_end|eot_id|eom_id|endoftext|end|return)\|>|<end_of_turn>|</s>)\s*+\Z")
ANSWER_TAG = re.compile(r"<(answer|final_answer)>((?>(?:[^<]++|(?!</?\1>)<)*))</\1>", re.I | re.S)
BOX = re.compile(r"\\(?:boxed|fbox) ?\{((?>(?:[^{}]++|\{(?>(?:[^{}]++|\{[^{}]*+\})*)\})*))\}")
LATEX_WORDS = re.compile(r"\\(?:text|textbf|textrm|mathrm|mathbf) ?\{([^{}]*+)\}")
EMPHASIS = re.compile(
    r"(?<![a-zA-Z0-9_*`])(\*{1,3}+|_{1,3}+|`{1,3}+)(?=\S)(.{1,200}?)(?<=\S)\1(?![a-zA-Z0-9_])"
)
DENIAL = re.compile(
    r"""(?:(?:\bnot|n['\u2019]t|\bnever|\brather than|\binstead of) (?:an? |the )?|\bnon-)[*_`"'$]*\Z""", re.I
)
DENIAL_AFTER = re.compile(r"""[*_`"'$\s]{0,4}is(?:n['\u2019]t| not| wrong| incorrect)\b""", re.I)
SECOND_THOUGHT = re.compile(
    r"""(?: (?<!\w[ ]) | \b(?:but|oh|no|or|hmm+|so|ah)[ ] ) \b
        (?: actually\b | wait\b (?![ ](?:for|until|times?)\b) | (?:oops|wrong|incorrect) [ ]?[^\w ] )
      | \b (?: (?:that|this|it|which|above|answer|result) (?: ['\u2019]s | [ ](?:is|was|seems|looks) )
             | (?:I|my|previous|earlier) (?:['\u2019]\w++)? )
        (?:[ ]\w++){0,3} [ ] (?:actually|wrong|incorrect) \b
      | \b (?: (?<!common[ ]) (?<!by[ ]) mistake | correction | final[ ]answer ) \b""",
    re.I | re.X,
)
"""The reply takes back what it said. The same words in a sentence about something else do not."""
CITATION = re.compile(r"\[\d{1,2}\]")
GIVEN = re.compile(
    r"(?:\A|[\n=:>→-]|\b(?:is|are|was|be|answer|(?:return|give|get|yield|equal|leave|become|print)s?))[\s*`]*\Z",
    re.I,
)
SOURCES = re.compile(r"\b(?:source|reference|citation)s?[\s*:]*\Z", re.I)
OR = re.compile(r"(?>(?:\W|\b(?:or|and|maybe|perhaps|possibly|json)\b)*)", re.I)
JSON_START = re.compile(r'\{\s*+["}]|\[\s*+(?:[\[\]{"\d-]|true|false|null)')
JSON_PART = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"?|[\[\]{}]|```', re.S)


class Found(NamedTuple):
    start: int
    end: int
    value: Any


def said(output: str) -> str:
    """The reply without its reasoning, and out of the provider's message. Of a whole run, the last words.
    Calls that have yet to be run follow, one on each line."""
    if (steps := response_steps(output)) is None:
        return _aloud(output)
    last = max((at for at, step in enumerate(steps) if step.role == "assistant" and step.text), default=0)
    words = [_aloud(step.text) for step in steps[last : last + 1] if step.role == "assistant"]
    waiting = [] if any(step.role == "tool" for step in steps[last:]) else steps[last:]
    calls = [call.as_json() for step in waiting for call in step.calls]
    return "\n".join([*filter(None, words), *(json.dumps(call, ensure_ascii=False) for call in calls)])


def _aloud(text: str) -> str:
    """Reasoning that never ends holds no answer. Some chat templates open its tag, so only the end shows."""
    if text.lstrip().startswith(("{", "[", "```")) and parse_whole(unfenced(text)) is not None:
        # A tag in one of its strings is data.
        return text.strip()
    _, channel, text = text.rpartition(FINAL_CHANNEL)
    if not channel and text.startswith("<|channel|>analysis"):
        return ""
    kept, start, depth = list[str](), 0, 0
    for mark in THOUGHT_MARK.finditer(text):
        if mark[1] or mark[2]:
            kept = kept if depth else []
            start = mark.end()
            depth = max(depth - 1, 0)
        else:
            kept += [] if depth else [text[start : mark.start()]]
            depth += 1
    return END_OF_TURN.sub("", "".join(kept) + ("" if depth else text[start:])).strip()


def tagged(text: str) -> str:
    """What the words put in <answer> tags. Otherwise all of them."""
    return _inside(ANSWER_TAG, text)


def marked(text: str) -> str:
    """The same, or what they put in LaTeX's box."""
    return boxed if (boxed := _inside(BOX, text := tagged(text))) == text else LATEX_WORDS.sub(r"\1", boxed)


def _inside(mark: re.Pattern[str], text: str) -> str:
    marks = [Found(*each.span(), each[mark.groups].strip()) for each in mark.finditer(text)]
    if not (chosen := _final(text, marks)) or SECOND_THOUGHT.search(text, chosen.end):
        return text
    return str(chosen.value) if parse_whole(unfenced(text)) is None else text


def plain(text: str) -> str:
    """Without Markdown's emphasis."""
    return EMPHASIS.sub(r"\2", EMPHASIS.sub(r"\2", text))


def unfenced(text: str) -> str:
    """What a reply holds that is one code block and nothing else."""
    fences = _fences(text)
    return (
        fences[0].value if fences and not (text[: fences[0].start] + text[fences[0].end :]).strip() else text
    )


def is_denied(text: str, start: int) -> bool:
    """Whether "not" or the like comes right before this place."""
    return bool(DENIAL.search(text, max(start - 24, 0), start))


def is_citation(text: str, start: int) -> bool:
    """Whether a mark such as [1] starts here, and is not given as a value."""
    if not CITATION.match(text, start):
        return False
    before = text[max(start - 24, 0) : start]
    return bool(SOURCES.search(before) or not GIVEN.search(before))


def _final(text: str, found: Sequence[Found]) -> Found | None:
    """The last, since drafts come earlier. None if that only ends a list of alternatives."""
    meant = [
        each for each in found if not (is_denied(text, each.start) or DENIAL_AFTER.match(text, each.end))
    ]
    for before, last in zip(meant[-2:-1], meant[-1:], strict=False):
        if before.value != last.value and OR.fullmatch(text, before.end, last.start):
            return None
    return meant[-1] if meant else None


def json_in(text: str, fits: Callable[[JsonValue], bool] = lambda value: True) -> JsonValue:
    """The whole text, or else the last value of the right shape in a code block, or else amid the words."""
    if (whole := parse_whole(text)) is not None:
        return whole
    fenced = [each._replace(value=parse_whole(each.value)) for each in _fences(text)]
    amid = list(values_in(text))
    in_blocks, all_of = (
        [e for e in found if e.value is not None and fits(e.value)] for found in (fenced, amid)
    )
    all_of = [each for each in all_of if not is_citation(text, each.start)] or all_of
    if in_blocks and all_of and SECOND_THOUGHT.search(text, in_blocks[-1].end, all_of[-1].start):
        in_blocks = []
    if not (chosen := _final(text, in_blocks or all_of)):
        return None
    is_draft = any(each.start >= chosen.end and is_cut_off(text, each) for each in amid)
    return None if is_draft else chosen.value


def is_cut_off(text: str, found: Found) -> bool:
    """Whether this is an object that never closes."""
    return found.value is None and text[found.start] == "{" and text[found.end - 1] != "}"


def values_in(text: str) -> Iterator[Found]:
    """The outermost objects and lists. One that is broken or cut off has no value, and nor have its parts."""
    end = 0
    while opening := JSON_START.search(text, end):
        depth, end = 0, len(text)
        for part in JSON_PART.finditer(text, opening.start()):
            depth += (part[0] in "[{") - (part[0] in "]}")
            if not depth or part[0] == "```":
                end = part.end()
                break
        yield Found(opening.start(), end, parse_whole(text[opening.start() : end]))


def _fences(text: str) -> list[Found]:
    if "```" not in text and "~~~" not in text:
        return []
    starts = [0, *(each.end() for each in re.finditer(r"\r\n?|\n", text)), len(text)]
    blocks = (token for token in _markdown().parse(text) if token.type == "fence")
    return [Found(starts[each.map[0]], starts[each.map[1]], each.content) for each in blocks if each.map]


@cache
def _markdown() -> MarkdownIt:
    """CommonMark's code blocks, and none of its other rules."""
    return MarkdownIt("zero").enable("fence").disable(["inline", "text_join"])


def same(one: JsonValue, other: JsonValue) -> bool:
    """Text is compared without regard to letter case and spacing. 1 is 1.0, but neither is true or "1"."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, str) and isinstance(other, str):
        return normalise(one) == normalise(other)
    return one == other and isinstance(one, bool) == isinstance(other, bool)
