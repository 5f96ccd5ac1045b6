"""The APEX paper's own questions, and its scoring of principles."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from apexflow.core.evidence import Evidence
from apexflow.core.model import BYTES_PER_TOKEN, count_tokens
from apexflow.core.trace import Trace
from apexflow.core.values import Value, clip, derive_seed
from apexflow.slots.entries import Change
from apexflow.slots.writing.filter import EntryFilter, behind
from apexflow.slots.writing.question import TEMPLATES, Answer, Asked, reply_tokens, send
from apexflow.slots.writing.runs import ends_of, shown_run
from apexflow.slots.writing.wording import content_words, repeats, similarity

RULES, PRINCIPLES, CALLS = 3, 6, 2
LEAST_RUN_TOKENS, MOST_RUN_TOKENS = 30, 300
ADMITTED_FROM = 0.3
SPECIFIC_FROM = 5
"""The content words from which a principle counts as fully specific."""


class Pattern(BaseModel):
    pattern: str
    cause: str
    rule: str


class Patterns(BaseModel):
    rules: Annotated[list[Pattern], Field(json_schema_extra={"minItems": RULES, "maxItems": RULES})]


class Extracted(BaseModel):
    principles: Annotated[
        list[str], Field(json_schema_extra={"minItems": PRINCIPLES, "maxItems": PRINCIPLES})
    ]


class Merit(Value):
    novelty: float
    specificity: float
    completeness: float

    @property
    def score(self) -> float:
        """A product, so that no amount of one makes up for the lack of another."""
        return self.novelty * self.specificity * self.completeness


def merit(text: str, held: Sequence[str]) -> Merit:
    """Novelty is one minus the highest cosine similarity to those held. A bare heading is incomplete."""
    return Merit(
        novelty=1 - max((similarity(text, other) for other in held), default=0),
        specificity=min(len(content_words(text)) / SPECIFIC_FROM, 1),
        completeness=1 if text.rstrip("\"')").endswith((".", "!")) or len(text.split()) >= 5 else 0.4,
    )


def paper_rules(evidence: Evidence) -> Iterator[Change]:
    asked = _ask(evidence, "failure", Patterns, traces := evidence.pool.paper_failures())
    kept = EntryFilter(evidence, traces)
    for each in asked.answer.rules[:RULES] if asked.answer else ():
        cause = f"{each.pattern.strip().rstrip('.')}. Root cause: {each.cause.strip()}"
        if entry := kept.entry(each.rule, behind(f"{cause} {each.rule}", asked.shown), cause):
            yield Change(entry)


def paper_principles(evidence: Evidence, current: Sequence[str]) -> Iterator[Change]:
    asked = _ask(evidence, "success", Extracted, traces := evidence.pool.paper_successes())
    kept, others = EntryFilter(evidence, traces), list(current)
    for text in asked.answer.principles[:PRINCIPLES] if asked.answer else ():
        if any(repeats(text, other) for other in others):
            evidence.dropped.append(f'Dropped "{kept.cause(clip(text, 100))}": it is a near-duplicate.')
        elif (score := merit(text, others).score) < ADMITTED_FROM:
            why = f"it scores {score:.2f} on novelty, specificity and completeness, under {ADMITTED_FROM}"
            evidence.dropped.append(f'Dropped "{kept.cause(clip(text, 100))}": {why}.')
        elif entry := kept.entry(text, behind(text, asked.shown)):
            others.append(entry.text)
            yield Change(entry)


def _ask(evidence: Evidence, kind: str, answer: type[Answer], traces: Sequence[Trace]) -> Asked[Answer]:
    """So many traces are shown that a lesson stands for its run. An unusable reply is asked for again."""
    writer, template = evidence.writer, TEMPLATES.get_template("paper.jinja")
    assert writer
    room = writer.context - reply_tokens(writer) - count_tokens(template.render(kind=kind, runs=[])) - 20
    fitting = traces[: room // LEAST_RUN_TOKENS]
    if left_out := len(traces) - len(fitting):
        evidence.dropped.append(
            f"Left out the last {left_out} {kind} traces: the prompt has no room for them."
        )
    each = min(room // max(len(fitting), 1), MOST_RUN_TOKENS) - 2
    shown = {trace: _lesson(trace, each) if trace.lesson else shown_run(trace, each) for trace in fitting}
    evidence.shown.update(shown)
    question = template.render(kind=kind, runs=shown.values())
    answers = (
        send(evidence, question, answer, derive_seed(evidence.seed, n)) for n in range(CALLS * bool(shown))
    )
    return Asked(next(filter(None, answers), None), shown)


def _lesson(trace: Trace, tokens: int) -> str:
    task = f"Task: {clip(trace.task, tokens * BYTES_PER_TOKEN // 3)}"
    return f"{task}\n" + ends_of(
        f"Lesson: {trace.lesson}", tokens * BYTES_PER_TOKEN - len(task.encode(errors="replace")) - 1
    )
