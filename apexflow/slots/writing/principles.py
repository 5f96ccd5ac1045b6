"""Asks the writer for principles."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from pydantic import BaseModel

from apexflow.core.evidence import Method
from apexflow.core.examples import Entry
from apexflow.core.model import Model
from apexflow.core.trace import Trace
from apexflow.core.values import Value, derive_seed
from apexflow.slots.failures.grouping import group_modes
from apexflow.slots.writing.filter import EntryFilter, Proposal, behind, tidy
from apexflow.slots.writing.openings import habits_of
from apexflow.slots.writing.question import Question, excerpts, lessons, opened, sentence
from apexflow.slots.writing.wording import content_words, repeats, similarity

PRINCIPLES = 6
PRINCIPLES_PER_CALL = 3
PRINCIPLE_TOKENS = 60
PAPER_CALLS = 2
MOST_RUNS = 9
RUN_TOKENS = 150
ADMITTED_FROM = 0.3
SPECIFIC_FROM = 5
"""The content words from which a principle counts as fully specific."""
START = "(Always|Never)"

Habits = Mapping[str, Sequence[Trace]]
"""Openings, each with the runs that show it."""


class Principles(BaseModel):
    principles: list[str]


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


def propose_principles(
    successes: Sequence[Trace],
    writer: Model,
    *,
    prompt: str,
    held: Sequence[Entry],
    rejected: Sequence[str] = (),
    method: Method = Method.DEFAULT,
    seed: int = 0,
    max_calls: int = 2,
) -> Proposal:
    """Up to six new principles, each citing the runs that it was drawn from."""
    if not successes or max_calls < 1:
        return Proposal()
    if method is Method.PAPER:
        question = Question("paper_principles.jinja", writer, PRINCIPLES, PRINCIPLES * PRINCIPLE_TOKENS)
    else:
        known = [*(entry.text for entry in reversed(held)), *reversed(rejected)]
        reply_tokens = PRINCIPLES_PER_CALL * PRINCIPLE_TOKENS
        question = Question("principles.jinja", writer, PRINCIPLES_PER_CALL, reply_tokens, prompt, known)
    entry_filter = EntryFilter(
        successes, prompt=prompt, instructions=question.instructions, held=held, rejected=rejected
    )
    if method is Method.PAPER:
        shown = lessons(successes, question.room(stretch=4))
        if left_out := len(successes) - len(shown):
            entry_filter.dropped.append(
                f"Left out the {left_out} lowest successes: the prompt has no room for them."
            )
        for call in range(min(max_calls, PAPER_CALLS)):
            if _ask(question, shown, {}, entry_filter, held, derive_seed(seed, call)):
                break
    else:
        runs = _in_turns(group_modes(successes, PRINCIPLES, seed))
        calls = min(max_calls, len(runs), math.ceil(PRINCIPLES / PRINCIPLES_PER_CALL))
        habitual = habits_of(runs, question.known)
        for call in range(calls):
            habits: Habits = dict(habitual[call::calls][:PRINCIPLES_PER_CALL])
            shown, habits = _fit(replace(question, openings=list(habits)), habits, runs[call::calls])
            _ask(
                replace(question, openings=list(habits)),
                shown,
                habits,
                entry_filter,
                held,
                derive_seed(seed, call),
            )
    return entry_filter.proposal()


def _in_turns(groups: Iterable[Sequence[Trace]]) -> list[Trace]:
    """The first run of each group, then the second of each, and so on."""
    return [trace for trace in chain.from_iterable(zip_longest(*groups)) if trace]


def _fit(question: Question, habits: Habits, others: Sequence[Trace]) -> tuple[dict[Trace, str], Habits]:
    """The excerpts to show, habit by habit, and the habits that still have a run among them."""
    chosen = [*_in_turns(habits.values()), *(others if len(habits) < question.count else [])]
    texts = excerpts(list(dict.fromkeys(chosen))[:MOST_RUNS], question.room(), RUN_TOKENS)
    kept = {
        opening: fitted for opening, runs in habits.items() if (fitted := [r for r in runs if r in texts])
    }
    return {run: texts[run] for run in chain(*kept.values(), texts)}, kept


def _ask(
    question: Question,
    shown: Mapping[Trace, str],
    habits: Habits,
    entry_filter: EntryFilter,
    held: Sequence[Entry],
    seed: int,
) -> bool:
    """One call, whose principles go to the sieve if they score enough. False if the reply was unusable."""
    items = [*map(opened, habits), *[sentence(START)] * (question.count - len(habits))]
    answer = question.ask(list(shown.values()), Principles, items, seed)
    if answer is None:
        entry_filter.drop_reply()
        return False
    for text in map(tidy, answer.principles[: PRINCIPLES - len(entry_filter.entries)]):
        others = [entry.text for entry in (*held, *entry_filter.entries)]
        score = merit(text, others).score
        # A near-duplicate goes on to the sieve, which says what it repeats.
        if score < ADMITTED_FROM and not any(repeats(text, other) for other in others):
            entry_filter.drop(
                text, f"it scores {score:.2f} on novelty, specificity and completeness, under {ADMITTED_FROM}"
            )
        elif opening := next(filter(text.startswith, habits), None):
            runs = {run: shown[run] for run in habits[opening]}
            entry_filter.offer_opened(text, opening, runs)
        else:
            entry_filter.offer(text, behind(text, shown))
    return True
