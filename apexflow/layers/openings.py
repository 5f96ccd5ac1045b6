"""The first words of a rule or principle, taken from the runs themselves.

Asked for a whole instruction, a small writer gives a platitude. Held to an opening that names
the answer or the tool at stake, it has only the condition left to supply.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from apexflow.traces.excerpt import changing_tools, tools_only_in
from apexflow.traces.trace import Trace

NAME = re.compile(r"[A-Za-z][\w.-]{0,39}( [\w-]{1,20}){0,2}", re.ASCII)
"""A label or tool that can stand in a sentence, and in a schema's pattern."""


class Slip(NamedTuple):
    """What a failed run should have done otherwise, as the openings of a pattern and of its rule."""

    pattern: str
    rule: str


def labels_of(traces: Iterable[Trace]) -> set[str]:
    """The short answers that several inputs share, as the classes of a sorting job do."""
    given = {(trace.input_hash, text.strip()) for trace in traces for text in _answers(trace)}
    counts = Counter(text for _, text in given)
    return {text for text, count in counts.items() if count > 1 and NAME.fullmatch(text)}


def slips(failed: Trace, good: Trace | None, labels: set[str]) -> list[Slip]:
    right, given = (failed.expected or "").strip(), (failed.output or "").strip()
    if right in labels and right != given:
        did, instead = (
            (f"answered {given}", f"not {given}")
            if given in labels
            else (f"did not answer {right}", "and nothing else")
        )
        return [
            Slip(
                f"The agent {did} to requests about", f"Answer {right}, {instead}, when the request is about"
            )
        ]
    if good is None:
        return []
    needless = [tool for tool in _named(tools_only_in(failed, good)) if tool in changing_tools(failed)]
    missed = [tool for tool in _named(tools_only_in(good, failed)) if tool in changing_tools(good)]
    return [
        *(Slip(f"The agent called {tool} although", f"Never call {tool} when") for tool in needless),
        *(Slip(f"The agent did not call {tool} although", f"Always call {tool} when") for tool in missed),
    ]


def habits(run: Trace, labels: set[str]) -> list[str]:
    """What a good run did, as the openings of principles."""
    if (answer := (run.expected or run.output or "").strip()) in labels:
        return [f"Answer {answer} when the request is about"]
    return [f"Before calling {tool}, always" for tool in _named(changing_tools(run))]


def is_said(opening: str, said: Iterable[str]) -> bool:
    """Each opening is tried once, so that later proposals leave the writer free to say something else."""
    return any(text.startswith(opening) for text in said)


def _answers(trace: Trace) -> list[str]:
    return [text for text in (trace.expected, trace.output) if text]


def _named(tools: Iterable[str]) -> list[str]:
    return [tool for tool in tools if NAME.fullmatch(tool)]
