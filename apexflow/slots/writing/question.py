"""One question to the writer: the agent's texts, what was tried, and as many whole runs as fit."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, Generic, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel

from apexflow.core.errors import InputError
from apexflow.core.evidence import Evidence
from apexflow.core.model import BYTES_PER_TOKEN, Model, NoAnswer, answer_in, count_tokens
from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.redaction import redact
from apexflow.core.similarity import Index, highest
from apexflow.core.tools import fields_of
from apexflow.core.trace import Trace
from apexflow.core.values import clip
from apexflow.slots.writing.runs import ends_of, fitted, logged_prompt, shown_run
from apexflow.store.selection import good_run_of

Answer = TypeVar("Answer", bound=BaseModel)
CLOSING = "/(?:run|prompt|text|tools)>"
MARKER = re.compile(rf"<(?=\||{CLOSING})")
"""The start of what could pass for the end of a turn, or of a record."""
TEMPLATES = Environment(
    loader=PackageLoader("apexflow.slots.writing"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: MARKER.sub("< ", value) if isinstance(value, str) else value,
)
TEMPERATURE = 0.3
MOST_REPLY_TOKENS = 4000
INSTRUCTION_TOKENS = 550
"""About what a template's own words take."""
SMALL_CONTEXT = 16_000
"""Below this, each text of the answer has a limit, or one that runs on would leave no room for the rest."""
FEWEST_RUNS, MOST_RUNS, LEAST_RUN_TOKENS, RUN_FRAME = 3, 60, 60, 14
ENTRY_FRAME = 22
MOST_ANSWERS, LONGEST_ANSWER = 400, 60
UNUSABLE = "Dropped a reply of the writer: it was cut off or malformed."


@dataclass(frozen=True)
class Asked(Generic[Answer]):
    answer: Answer | None
    shown: Mapping[Trace, str]
    """The runs in the question, in the order of their numbers."""

    def runs(self, numbers: Iterable[int]) -> list[Trace]:
        traces = list(self.shown)
        return [traces[number - 1] for number in dict.fromkeys(numbers) if 0 < number <= len(traces)]


def ask_about(
    evidence: Evidence, template: str, kind: type[Answer], runs: Sequence[Trace], seed: int
) -> Asked[Answer]:
    """`runs` are in the order in which they deserve the room. The owner's texts and tools come whole unless
    they would take more than half of it."""
    writer = evidence.writer
    assert writer
    free, parent = writer.context - reply_tokens(writer) - 20, evidence.parent
    prompt, logged = parent.setup.prompt, logged_prompt(runs)
    logged = "" if prompt.strip() and prompt.strip() in logged else logged
    own = parent.setup.texts
    offered = own.tools or next((run.tools for run in runs if run.tools), ())
    tools = json.dumps(list(map(fields_of, offered)), ensure_ascii=False) if offered else ""
    named = {f"text {name}": text for name, text in own.named.items()}
    texts = {"prompt": prompt, "logged": logged, "tools": tools, **named}
    spare = max(free - INSTRUCTION_TOKENS, 0)
    left = spare * BYTES_PER_TOKEN * 2 // 5
    for at, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        texts[name] = ends_of(texts[name], left // (len(texts) - at))
        left -= len(texts[name].encode(errors="replace"))
    notes = {
        "named": {name: texts.pop(f"text {name}") for name in own.named},
        "editable": list(own.by_name),
        "entries": _entries(parent, left + spare * BYTES_PER_TOKEN // 5),
        "tried": latest_within(evidence.history, spare // 10),
        "dropped": latest_within(evidence.dropped, spare // 20),
        "most_words": min(evidence.token_cap, reply_tokens(writer) // 2) // 2,
        "has_room": writer.context >= SMALL_CONTEXT,
        "second_try": bool(evidence.before),
    }

    def question(shown: Mapping[Trace, str], answers: Mapping[str, Sequence[str]]) -> str:
        rows = [(_ending(run, evidence), text) for run, text in shown.items()]
        return TEMPLATES.get_template(template).render(**texts, **notes, runs=rows, answers=answers)

    if (room := free - count_tokens(question({}, {"": [""]}))) < LEAST_RUN_TOKENS + RUN_FRAME:
        raise InputError(
            f"The writer's context of {writer.context:,} tokens has no room for runs beside the agent's "
            "prompt and rules. Raise `context` under [model]."
        )
    answers = _answers(evidence, room * 3 // 5)
    shown = fit(runs, free - count_tokens(question({}, answers)))
    evidence.shown.update(shown)
    return Asked(send(evidence, question(shown, answers), kind, seed), shown)


def unmarked(passage: str) -> str:
    """With the closing tags as the owner wrote them, and not as a question shows them."""
    return re.sub(rf"< (?={CLOSING})", "<", passage)


def fit(runs: Sequence[Trace], room: int) -> dict[Trace, str]:
    """Whole runs, until the room is used. Each is cut only so far that the first few all fit."""
    shown: dict[Trace, str] = {}
    most = room // min(FEWEST_RUNS, max(len(runs), 1), max(room // (LEAST_RUN_TOKENS + RUN_FRAME), 1))
    for run in runs[:MOST_RUNS]:
        text = shown_run(run, most - RUN_FRAME)
        if (size := count_tokens(text) + RUN_FRAME) <= room:
            shown[run], room = text, room - size
    return shown


def send(evidence: Evidence, question: str, kind: type[Answer], seed: int) -> Answer | None:
    writer = evidence.writer
    assert writer
    schema, most = _schema(kind, writer), reply_tokens(writer)
    try:
        turns = [{"role": "user", "content": question}]
        reply = writer.chat(turns, max_tokens=most, schema=schema, temperature=TEMPERATURE, seed=seed)
        if answer := answer_in(reply, kind):
            return answer
    except NoAnswer as error:
        say(f"One question to the writer is left out. {error}")
    evidence.dropped.append(UNUSABLE)
    return None


def reply_tokens(writer: Model) -> int:
    return min(writer.context // 4, MOST_REPLY_TOKENS)


def longest_text(writer: Model) -> int | None:
    """In characters: a seventh of the reply. None for a writer with room enough."""
    return reply_tokens(writer) * BYTES_PER_TOKEN // 7 if writer.context < SMALL_CONTEXT else None


def beside_their_like(first: Sequence[Trace], others: Sequence[Trace]) -> list[Trace]:
    """Each of the first runs, and after it the one of the others that is most like it."""
    index, ordered = Index([each.task for each in others]), []
    for run in first[:MOST_RUNS]:
        nearest = [others[at] for at in highest(index.similarities(run.task), 1)]
        ordered += [run, *([same] if (same := good_run_of(run, others)) else nearest)]
    return list(dict.fromkeys(ordered))


def in_turns(groups: Iterable[Sequence[Trace]]) -> list[Trace]:
    return [trace for trace in chain.from_iterable(zip_longest(*groups)) if trace]


def _schema(kind: type[BaseModel], writer: Model) -> dict[str, Any]:
    """Every field is asked for, in order, though an answer that leaves out one with a default is read."""
    whole, longest = kind.model_json_schema(), longest_text(writer)

    def plain(schema: dict[str, Any]) -> dict[str, Any]:
        schema = whole["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        kept = {key: schema[key] for key in ("type", "enum", "minItems", "maxItems") if key in schema}
        if fields := schema.get("properties"):
            properties = {name: plain(field) for name, field in fields.items()}
            return kept | {"properties": properties, "required": list(fields), "additionalProperties": False}
        if "items" in schema:
            return (
                kept
                | {"items": plain(schema["items"])}
                | ({"maxItems": min(kept.get("maxItems", 6), 6)} if longest else {})
            )
        return kept | (
            {"maxLength": longest} if longest and kept["type"] == "string" and "enum" not in kept else {}
        )

    return plain(whole)


def _ending(run: Trace, evidence: Evidence) -> str:
    if run.outcome is None:
        return "not scored"
    ending = "failed" if run.has_failed else "succeeded"
    ending += f", score {run.outcome:.2f}" if 0 < run.outcome < 1 else ""
    earlier = evidence.before.get(run.task_id or "", run.outcome) if run in evidence.runs else run.outcome
    return ending + (
        "" if earlier == run.outcome else ", FIXED by it" if earlier < run.outcome else ", BROKEN by it"
    )


def _entries(profile: Profile, size: int) -> list[tuple[str, dict[str, str]]]:
    """Every entry is shown. Where they pass `size` bytes, the longest lose their middle."""
    entries = profile.entries()
    texts = fitted([each.shown for each in entries.values()], size - ENTRY_FRAME * len(entries))
    return [(noun, {"id": name, "shown": text}) for (noun, name), text in zip(entries, texts, strict=True)]


def latest_within(lines: Sequence[str], tokens: int) -> list[str]:
    """The latest that fit. None takes more than half of the room."""
    kept, longest = list[str](), tokens * BYTES_PER_TOKEN // 2
    for line in (ends_of(line, longest) for line in reversed(lines)):
        if (tokens := tokens - count_tokens(line) - 1) < 0:
            break
        kept.insert(0, line)
    return kept


def requests_by_answer(evidence: Evidence) -> dict[str, list[str]]:
    """Where answers repeat, as labels do, training tasks by their right answer. They cost no calls."""
    by_answer: dict[str, list[str]] = defaultdict(list)
    tasks = [task for task in evidence.train if task.answer and len(task.answer) <= LONGEST_ANSWER]
    for task in random.Random(evidence.seed).sample(tasks, len(tasks)):
        by_answer[redact(task.answer or "")].append(clip(redact(task.described), 400))
    return dict(sorted(by_answer.items())) if 1 < len(by_answer) <= len(tasks) / 3 else {}


def _answers(evidence: Evidence, room: int) -> dict[str, list[str]]:
    kept: dict[str, list[str]] = {}
    by_answer = requests_by_answer(evidence)
    turns = zip_longest(*([(answer, text) for text in texts] for answer, texts in by_answer.items()))
    for answer, line in list(filter(None, chain.from_iterable(turns)))[:MOST_ANSWERS]:
        if (room := room - count_tokens(line) - 1 - (answer not in kept) * (count_tokens(answer) + 8)) < 0:
            break
        kept.setdefault(answer, []).append(line)
    return kept
