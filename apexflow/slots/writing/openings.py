"""The first words of a rule or principle, taken from the runs themselves.

Asked for a whole instruction, a small writer gives a platitude. Held to an opening that names
the answer or the tool at stake, it has only the condition left to supply.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from apexflow.core.trace import Trace
from apexflow.slots.failures.grouping import Mode
from apexflow.slots.writing.excerpt import changing_tools, tools_only_in
from apexflow.store.selection import good_run_of

RUNS_PER_HABIT = 3
NAME = re.compile(r"[A-Za-z][\w.-]{0,39}( [\w-]{1,20}){0,2}", re.ASCII)
"""A label or tool that can stand in a sentence, and in a schema's pattern."""
LABEL = re.compile(r"Answer (.+?)(,| when the request)")


class Mistake(NamedTuple):
    """What a failed run should have done otherwise, as the openings of a pattern and of its rule."""

    pattern: str
    rule: str


Topic = tuple[Mode, Mistake | None]


def topics_of(modes: Sequence[Mode], good_runs: Sequence[Trace], said: Sequence[str]) -> list[Topic]:
    """Each mode narrowed to its most common slip that no rule speaks of yet, if it has one."""
    failures = [trace for mode in modes for trace in mode]
    labels = _labels([*failures, *good_runs])
    made = {trace: _mistakes(trace, good_run_of(trace, good_runs), labels) for trace in failures}
    topics: list[Topic] = []
    for mode in modes:
        taken = [mistake for _, mistake in topics]
        counts = Counter(
            s for trace in mode for s in made[trace] if s not in taken and not _is_said(s.rule, said)
        )
        mistake = max(counts, key=counts.__getitem__, default=None)
        alike = tuple(trace for trace in dict.fromkeys([*mode, *failures]) if mistake in made[trace])
        topics.append((alike or mode, mistake))
    return topics


def habits_of(runs: Sequence[Trace], said: Sequence[str]) -> list[tuple[str, list[Trace]]]:
    """Openings that no principle has yet, each with a few runs that show it, the most common first."""
    labels = _labels(runs)
    showing: defaultdict[str, list[Trace]] = defaultdict(list)
    for run in runs:
        for opening in _habits(run, labels):
            showing[opening].append(run)
    ranked = sorted(showing, key=lambda opening: -len(showing[opening]))
    return [(opening, showing[opening][:RUNS_PER_HABIT]) for opening in ranked if not _is_said(opening, said)]


def described(opening: str, prompt: str) -> str:
    """The line of the owner's prompt that starts with the opening's label, or nothing."""
    label = LABEL.match(opening)
    line = label and re.search(rf"^\W*{re.escape(label[1])}\b.*", prompt, re.I | re.M)
    return line[0] if line else ""


def _labels(traces: Iterable[Trace]) -> set[str]:
    """The short answers that several inputs share, as the classes of a sorting job do."""
    given = {(trace.input_hash, text.strip()) for trace in traces for text in _answers(trace)}
    counts = Counter(text for _, text in given)
    return {text for text, count in counts.items() if count > 1 and NAME.fullmatch(text)}


def _mistakes(failed: Trace, good: Trace | None, labels: set[str]) -> list[Mistake]:
    right, given = (failed.expected or "").strip(), (failed.output or "").strip()
    if right in labels and right != given:
        did, instead = (
            (f"answered {given}", f"not {given}")
            if given in labels
            else (f"did not answer {right}", "and nothing else")
        )
        return [
            Mistake(
                f"The agent {did} to requests about", f"Answer {right}, {instead}, when the request is about"
            )
        ]
    if good is None:
        return []
    needless = [tool for tool in _named(tools_only_in(failed, good)) if tool in changing_tools(failed)]
    missed = [tool for tool in _named(tools_only_in(good, failed)) if tool in changing_tools(good)]
    return [
        *(Mistake(f"The agent called {tool} although", f"Never call {tool} when") for tool in needless),
        *(Mistake(f"The agent did not call {tool} although", f"Always call {tool} when") for tool in missed),
    ]


def _habits(run: Trace, labels: set[str]) -> list[str]:
    """What a good run did, as the openings of principles."""
    if (answer := (run.expected or run.output or "").strip()) in labels:
        return [f"Answer {answer} when the request is about"]
    return [f"Before calling {tool}, always" for tool in _named(changing_tools(run))]


def _is_said(opening: str, said: Iterable[str]) -> bool:
    """Each opening is tried once, so that later proposals leave the writer free to say something else."""
    return any(text.startswith(opening) for text in said)


def _answers(trace: Trace) -> list[str]:
    return [text for text in (trace.expected, trace.output) if text]


def _named(tools: Iterable[str]) -> list[str]:
    return [tool for tool in tools if NAME.fullmatch(tool)]
