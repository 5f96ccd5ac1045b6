"""L2: principles, drawn from successful runs."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from typing import Annotated

from pydantic import BaseModel

from apexflow.layers.entries import Proposal, Sieve, behind, tidy
from apexflow.layers.method import Method
from apexflow.layers.question import Question, excerpts, lessons, sentence
from apexflow.layers.wording import content_words, repeats, similarity
from apexflow.models.model import Model
from apexflow.profiles.entry import Entry
from apexflow.traces.modes import group_modes
from apexflow.traces.trace import Trace
from apexflow.values import Value, derive_seed

PRINCIPLES = 6
PRINCIPLES_PER_CALL = 3
PRINCIPLE_TOKENS = 60
PAPER_CALLS = 2
MOST_RUNS = 8
RUN_TOKENS = 150
ADMITTED_FROM = 0.3
SPECIFIC_FROM = 5
"""The content words from which a principle counts as fully specific."""
START = '(Always|Never|When [^".,]+,) '


class Principles(BaseModel):
    principles: list[Annotated[str, sentence(START)]]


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
    sieve = Sieve(successes, prompt=prompt, instructions=question.instructions, held=held, rejected=rejected)
    if method is Method.PAPER:
        shown = lessons(successes, question.room(stretch=4))
        if left_out := len(successes) - len(shown):
            sieve.dropped.append(
                f"Left out the {left_out} lowest successes: the prompt has no room for them."
            )
        for call in range(min(max_calls, PAPER_CALLS)):
            if _ask(question, shown, sieve, held, derive_seed(seed, call)):
                break
    else:
        runs = _covering(successes, seed)
        calls = min(max_calls, len(runs), math.ceil(PRINCIPLES / PRINCIPLES_PER_CALL))
        for call in range(calls):
            shown = excerpts(runs[call::calls][:MOST_RUNS], question.room(), RUN_TOKENS)
            _ask(question, shown, sieve, held, derive_seed(seed, call))
    return sieve.proposal()


def _covering(successes: Sequence[Trace], seed: int) -> list[Trace]:
    """The most typical run of each mode, then the second of each, and so on."""
    modes = group_modes(successes, PRINCIPLES, seed)
    return [trace for trace in chain.from_iterable(zip_longest(*modes)) if trace]


def _ask(
    question: Question, shown: Mapping[Trace, str], sieve: Sieve, held: Sequence[Entry], seed: int
) -> bool:
    """One call, whose principles go to the sieve if they score enough. False if the reply was unusable."""
    answer = question.ask(list(shown.values()), Principles, seed)
    if answer is None:
        sieve.drop_reply()
        return False
    for text in map(tidy, answer.principles[: PRINCIPLES - len(sieve.entries)]):
        others = [entry.text for entry in (*held, *sieve.entries)]
        score = merit(text, others).score
        # A near-duplicate goes on to the sieve, which says what it repeats.
        if score < ADMITTED_FROM and not any(repeats(text, other) for other in others):
            sieve.drop(
                text, f"it scores {score:.2f} on novelty, specificity and completeness, under {ADMITTED_FROM}"
            )
        else:
            sieve.offer(text, behind(text, shown))
    return True
