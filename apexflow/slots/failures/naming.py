"""A name for each mode, from what its runs share and the other runs lack."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from apexflow.core.trace import Trace
from apexflow.core.values import clip
from apexflow.slots.failures.grouping import changing_tools, worded_lesson
from apexflow.store.inference import is_correction, is_error

PHRASE_BYTES = 90
TYPICAL = 0.4
"""The share of a mode's runs that must show something for it to name the mode."""


def name_modes(modes: Sequence[Sequence[Trace]]) -> list[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # Slow to import.

    def words(trace: Trace) -> set[str]:
        text = f"{trace.task[:500]} {worded_lesson(trace)[:500]}".lower()
        return set(re.findall(r"[^\W\d_]{3,}", text)) - set(ENGLISH_STOP_WORDS)

    signs, topics = _telling(modes, _signs, TYPICAL), _telling(modes, words, 0)
    return [
        "; ".join(sign[:2]) or f"about {', '.join(topic[:3]) or 'nothing in common'}"
        for sign, topic in zip(signs, topics, strict=True)
    ]


def _signs(trace: Trace) -> Iterable[str]:
    for step in trace.steps:
        if is_error(step):
            yield general(re.sub(r"^result( tool:)? ", "", step.line))
        elif is_correction(step):
            yield "the user corrects the agent"
    yield from (f"calls {tool}" for tool in changing_tools(trace))
    if lesson := worded_lesson(trace):
        yield general(lesson)
    elif trace.expected:
        yield f"should answer {clip(trace.expected, PHRASE_BYTES)}"


def general(text: str) -> str:
    """Without the quoted names and the numbers that belong to one run. A status code is kept."""
    return clip(re.sub(r"\B'[^']*'\B|\b(?![45]\d\d\b)\w*\d[\w.-]*", "…", text[:400]), PHRASE_BYTES)


def _telling(
    modes: Sequence[Sequence[Trace]], marks: Callable[[Trace], Iterable[str]], least: float
) -> list[list[str]]:
    """For each mode, the marks that at least `least` of its runs have, those most its own first."""
    counts = [Counter(mark for trace in mode for mark in set(marks(trace))) for mode in modes]
    overall, runs = sum(counts, Counter[str]()), sum(map(len, modes))
    ranked = []
    for mode, count in zip(modes, counts, strict=True):
        others = max(runs - len(mode), 1)
        lead = {
            mark: times / len(mode) - (overall[mark] - times) / others / 2
            for mark, times in count.items()
            if times >= least * len(mode)
        }
        ranked.append([mark for _, mark in sorted((-value, mark) for mark, value in lead.items())])
    return ranked
