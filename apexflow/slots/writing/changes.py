"""Asks the writer for changes: a diagnosis first, and then a few rules, principles or edits."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Entry
from apexflow.core.trace import Trace
from apexflow.core.values import derive_seed
from apexflow.slots.entries import Change
from apexflow.slots.failures.grouping import group_modes
from apexflow.slots.writing.filter import EntryFilter, behind, sources_of
from apexflow.slots.writing.question import Asked, ask_about, beside_their_like, in_turns, unmarked

MOST_CHANGES = 6
IN_TICK, IN_CYCLE = 40, 200
"""The stored traces of each kind that are drawn."""
A_FEW = Field(json_schema_extra={"maxItems": MOST_CHANGES})
Proposed = tuple[str, str, Entry, EntryFilter]
"""A text's name, its passage, what is to replace it, and the filter that the edit has yet to pass."""


class Written(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _null_is_left_out(cls, given: Any) -> Any:
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


class Rule(Written):
    cause: str = ""
    runs: list[int] = []
    rule: str
    replaces: list[str] = []


class Rules(Written):
    diagnosis: str = ""
    rules: Annotated[list[Rule], A_FEW]
    retire: list[str] = []


class Principle(Written):
    runs: list[int] = []
    principle: str
    replaces: list[str] = []


def _principle(given: object) -> object:
    return {"principle": given} if isinstance(given, str) else given


class Principles(Written):
    diagnosis: str = ""
    principles: Annotated[list[Annotated[Principle, BeforeValidator(_principle)]], A_FEW]
    retire: list[str] = []


class Replacement(Written):
    cause: str = ""
    runs: list[int] = []
    text: str = ""
    old: str
    new: str


class Replacements(Written):
    diagnosis: str = ""
    edits: Annotated[list[Replacement], A_FEW]


def ask_for_rules(evidence: Evidence, seen: list[Trace] | None = None) -> Iterator[Change]:
    """`seen` gathers the runs that were shown, and they are left out of a later question."""
    seen = [] if seen is None else seen
    runs = [run for run in _runs(evidence, of_failures=True) if run not in seen]
    asked = _ask(evidence, "rules.jinja", Rules, runs if any(map(_may_have_failed, runs)) else [], len(seen))
    seen += asked.shown
    if answer := asked.answer:
        yield from _changes(evidence, asked, runs, answer.rules, answer.retire)


def ask_for_principles(evidence: Evidence) -> Iterator[Change]:
    asked = _ask(evidence, "principles.jinja", Principles, runs := _runs(evidence, of_failures=False))
    if answer := asked.answer:
        as_rules = [Rule(runs=p.runs, rule=p.principle, replaces=p.replaces) for p in answer.principles]
        yield from _changes(evidence, asked, runs, as_rules, answer.retire)


def _changes(
    evidence: Evidence,
    asked: Asked[Any],
    runs: Sequence[Trace],
    written: Sequence[Rule],
    retire: Sequence[str],
) -> Iterator[Change]:
    """An entry that is to be replaced goes only together with what replaces it."""
    kept = _filter(evidence, asked, runs)
    for each in written[:MOST_CHANGES]:
        cited = _cited(evidence, asked, kept, each.runs, each.rule, each.cause)
        if entry := kept.entry(each.rule, cited, each.cause):
            yield Change(entry, tuple(each.replaces))
    replaced = {name for each in written for name in each.replaces}
    yield from (Change(None, (name,)) for name in retire if name not in replaced)


def _filter(evidence: Evidence, asked: Asked[Any], runs: Sequence[Trace]) -> EntryFilter:
    """Also notes the diagnosis, which the owner reads if no change comes of it."""
    kept = EntryFilter(evidence, runs)
    if asked.answer and (said := " ".join(asked.answer.diagnosis.split())):
        evidence.diagnoses.append(kept.cause(said))
    return kept


def ask_for_edits(evidence: Evidence) -> Iterator[Proposed]:
    asked = _ask(evidence, "edits.jinja", Replacements, runs := _runs(evidence, of_failures=True))
    if asked.answer:
        kept = _filter(evidence, asked, runs)
        for each in asked.answer.edits[:MOST_CHANGES]:
            cited = sources_of(_cited(evidence, asked, kept, each.runs, each.new, each.cause))
            entry = Entry(text=unmarked(each.new), cause=kept.cause(each.cause), sources=cited)
            yield each.text, unmarked(each.old), entry, kept


def _ask(
    evidence: Evidence, template: str, kind: type[Any], runs: Sequence[Trace], number: int = 0
) -> Asked[Any]:
    seed = derive_seed(evidence.seed, number, bool(evidence.before))
    return ask_about(evidence, template, kind, runs, seed) if runs else Asked(None, {})


def _runs(evidence: Evidence, *, of_failures: bool) -> list[Trace]:
    """The parent's own runs lead, those that a first try broke before all. Stored ones take turns by their
    mode. Our own older runs are left out, since they show what earlier profiles did."""
    pool = evidence.pool
    count = IN_TICK if evidence.runs else IN_CYCLE
    seed = evidence.seed
    stored = [[], []] if evidence.before else [pool.failures(count, seed), pool.successes(count, seed)]
    failures, successes = (
        [run for run in runs if run.source != "self" or not evidence.runs] for runs in stored
    )
    own = sorted(
        evidence.runs, key=lambda run: (run.outcome or 0) - evidence.before.get(run.task_id or "", 0)
    )
    failed = [run for run in own if run.outcome != 1]
    passed = [run for run in own if run.outcome == 1]
    if not of_failures:
        return beside_their_like([*passed, *in_turns(group_modes(successes, 3, seed))], [*failed, *failures])
    failed += in_turns(group_modes(failures, 3, seed))
    return beside_their_like(failed, [*passed, *(pool.good_runs(failures) if failures else ()), *successes])


def _may_have_failed(run: Trace) -> bool:
    return run.outcome != 1


def _cited(
    evidence: Evidence,
    asked: Asked[Any],
    kept: EntryFilter,
    numbers: Sequence[int],
    text: str,
    cause: str = "",
) -> list[Trace]:
    """The failed runs that the writer names for a cause are noted as that failure mode."""
    named = asked.runs(numbers)
    for run in named if cause.strip() else ():
        if run.has_failed or run.outcome is None:
            evidence.causes.setdefault(run.id, kept.cause(cause).rstrip("."))
    first = next(iter(asked.shown), None)  # It is of the kind that the question is about.
    alike = {run: shown for run, shown in asked.shown.items() if first and run.has_failed == first.has_failed}
    return named or behind(f"{cause} {text}", alike)
