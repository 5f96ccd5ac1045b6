"""Asks the writer for rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from apexflow.core.evidence import Method
from apexflow.core.examples import Entry
from apexflow.core.model import Model, count_tokens
from apexflow.core.trace import Trace
from apexflow.core.values import clip, derive_seed
from apexflow.slots.failures.grouping import Mode, group_modes
from apexflow.slots.writing.excerpt import excerpt, tools_only_in
from apexflow.slots.writing.filter import EntryFilter, Proposal, behind
from apexflow.slots.writing.openings import Mistake, Topic, topics_of
from apexflow.slots.writing.question import (
    LABEL_TOKENS,
    LEAST_RUN_TOKENS,
    Question,
    excerpts,
    lessons,
    opened,
    sentence,
)
from apexflow.store.selection import good_run_of

RULES = 3
RULE_TOKENS = 150
PAPER_CALLS = 2
MOST_RUNS = 4
RUN_TOKENS = 200
"""With less than this, a long run is no longer worth showing beside others of its mode."""


class Rule(BaseModel):
    pattern: str
    cause: str
    rule: str

    def explain(self) -> str:
        return f"{self.pattern.strip().rstrip('.')}. Root cause: {self.cause.strip()}"


class Rules(BaseModel):
    rules: list[Rule]


@dataclass(frozen=True)
class ModeRuns:
    """What the writer is shown of one mode."""

    failed: dict[Trace, str]
    good: dict[Trace, str]
    """A good run of the first failure's task, if there is one."""

    @property
    def texts(self) -> dict[Trace, str]:
        return self.failed | self.good


def propose_rules(
    failures: Sequence[Trace],
    good_runs: Sequence[Trace],
    writer: Model,
    *,
    prompt: str,
    held: Sequence[Entry],
    rejected: Sequence[str] = (),
    method: Method = Method.DEFAULT,
    seed: int = 0,
    max_calls: int = 3,
) -> Proposal:
    """Up to three new rules. Each cites the runs behind it: failures first, then any good run."""
    if not failures or max_calls < 1:
        return Proposal()
    if method is Method.PAPER:
        question = Question("paper_rules.jinja", writer, RULES, RULES * RULE_TOKENS)
    else:
        known = [*(entry.text for entry in reversed(held)), *reversed(rejected)]
        question = Question("rules.jinja", writer, 1, RULE_TOKENS, prompt, known)
    traces = [*failures, *good_runs]
    entry_filter = EntryFilter(
        traces, prompt=prompt, instructions=question.instructions, held=held, rejected=rejected
    )
    if method is Method.PAPER:
        _ask_as_the_paper(question, failures, entry_filter, seed, min(max_calls, PAPER_CALLS))
    else:
        topics = topics_of(group_modes(failures, RULES, seed)[:RULES], good_runs, question.known)
        calls = min(max_calls, len(topics))
        for call in range(calls):
            _ask_about(topics[call::calls], good_runs, question, entry_filter, derive_seed(seed, call))
    return entry_filter.proposal()


def _ask_as_the_paper(
    question: Question, failures: Sequence[Trace], entry_filter: EntryFilter, seed: int, calls: int
) -> None:
    shown = lessons(failures, question.room(stretch=4))
    if left_out := len(failures) - len(shown):
        entry_filter.dropped.append(
            f"Left out the {left_out} oldest failures: the prompt has no room for them."
        )
    for call in range(calls):
        if answer := question.ask(
            list(shown.values()), Rules, [_rule_schema(None)] * RULES, derive_seed(seed, call)
        ):
            for rule in answer.rules[:RULES]:
                entry_filter.offer(rule.rule, behind(f"{rule.explain()} {rule.rule}", shown), rule.explain())
            return
        entry_filter.drop_reply()


def _ask_about(
    topics: Sequence[Topic],
    good_runs: Sequence[Trace],
    question: Question,
    entry_filter: EntryFilter,
    seed: int,
) -> None:
    """One call, for as many rules as there are topics."""
    openings = [mistake.rule for _, mistake in topics if mistake]
    question = replace(question, count=len(topics), reply_tokens=len(topics) * RULE_TOKENS, openings=openings)
    shown = [_evidence(mode, good_runs, question.room() // len(topics)) for mode, _ in topics]
    items = [_rule_schema(mistake) for _, mistake in topics]
    answer = question.ask(shown, Rules, items, seed)
    if answer is None:
        entry_filter.drop_reply()
        return
    opening_of = {
        mistake.rule: evidence for (_, mistake), evidence in zip(topics, shown, strict=True) if mistake
    }
    for rule in answer.rules[: RULES - len(entry_filter.entries)]:
        if opening := next(filter(rule.rule.startswith, opening_of), None):
            entry_filter.offer_opened(rule.rule, opening, opening_of[opening].texts, rule.explain())
        else:
            entry_filter.offer(rule.rule, _behind(rule, shown), rule.explain())


def _behind(rule: Rule, shown: Sequence[ModeRuns]) -> list[Trace]:
    by_lead = {next(iter(evidence.failed)): evidence for evidence in shown}
    texts = {lead: " ".join(evidence.texts.values()) for lead, evidence in by_lead.items()}
    cited = [by_lead[lead] for lead in behind(f"{rule.explain()} {rule.rule}", texts)]
    return [*(run for each in cited for run in each.failed), *(run for each in cited for run in each.good)]


def _rule_schema(mistake: Mistake | None) -> dict[str, Any]:
    fields = {
        "pattern": opened(mistake.pattern if mistake else "The agent"),
        "cause": opened("It"),
        "rule": opened(mistake.rule) if mistake else sentence("(Always|Never)"),
    }
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _evidence(mode: Mode, good_runs: Sequence[Trace], room: int) -> ModeRuns:
    """The mode's most typical failure that has a good run, that run, and other failures while they fit."""
    lead = next((trace for trace in mode if good_run_of(trace, good_runs)), mode[0])
    good = good_run_of(lead, good_runs) if room >= 4 * LEAST_RUN_TOKENS else None
    others = list({t.input_hash: t for t in mode if t.input_hash != lead.input_hash}.values())[
        : MOST_RUNS - 1
    ]
    if good is None:
        return ModeRuns(excerpts([lead, *others], room, RUN_TOKENS), {})
    # The good run's task is the failure's own, so it need not be read twice.
    good_text = excerpt(good.model_copy(update={"task": ""}), room // 3 - LABEL_TOKENS, beside=lead)
    good_text += _difference(lead, good, room // 3)
    room -= count_tokens(good_text) + 2 * LABEL_TOKENS
    failed = {lead: excerpt(lead, room, beside=good)}
    room -= count_tokens(failed[lead])
    if others and room >= 2 * LEAST_RUN_TOKENS:
        failed |= excerpts(others, room, RUN_TOKENS)
    return ModeRuns(failed, {good: good_text})


def _difference(failed: Trace, good: Trace, size: int) -> str:
    """Said outright, in at most `size` bytes, since a small writer does not find it by comparing the runs."""
    sentences = [
        f"Only the {name} run called {', '.join(tools[:3])}."
        for name, tools in (("failed", tools_only_in(failed, good)), ("good", tools_only_in(good, failed)))
        if tools
    ]
    return f"\n{clip(' '.join(sentences), size)}" if sentences else ""
