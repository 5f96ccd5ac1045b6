"""Which conversations are about the same thing, so that they share a split and are sealed together.

Many conversations share a system prompt, a greeting or a "yes, go ahead". So only what the user said counts
here, and of that only what few conversations have.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from scipy.cluster.hierarchy import DisjointSet

from apexflow.core.render import input_turns, turn_text
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.core.values import input_hash
from apexflow.evaluation.copies import Copies, Text

FEWEST_WORDS = 8
"""A shorter turn is said by chance in conversations that have nothing to do with each other."""
IDENTIFIER = re.compile(r"\b(?:(?=\w*\d)\w{6,}|[A-Z]{6,})\b", re.ASCII)
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{2}")
"""About one word of a script that has no spaces."""
MOST_TRIALS = 16
"""What more conversations than this have in common is a stock phrase, or a name of the business's own."""
MOST_SEALED_GROUPS = 2
"""The same, among the groups of the validation and exam tasks."""


def is_telling(text: str) -> bool:
    return len(UNSPACED.sub(" word ", text).split(maxsplit=FEWEST_WORDS)) >= FEWEST_WORDS


def _identifiers(turns: Iterable[str]) -> set[str]:
    return {found.lower() for turn in turns for found in IDENTIFIER.findall(turn)}


def group_names(traces: Sequence[Trace]) -> dict[str, str]:
    """By trace id. Where task ids repeat they name scenarios, and are believed. Other conversations are
    grouped by what their users said."""
    linked = DisjointSet(trace.id for trace in traces)
    ids = Counter(trace.task_id for trace in traces if trace.task_id)
    are_scenarios = any(count > 1 for count in ids.values())
    unnamed = sorted((each for each in traces if not (are_scenarios and each.task_id)), key=lambda t: t.id)
    said = {trace.id: trace.user_turns for trace in unnamed}
    most = min(MOST_TRIALS, max(2, len(traces) // 4))
    spread = Counter(key for turns in said.values() for key in set(map(input_hash, turns)))
    own = {name: [t for t in turns if spread[input_hash(t)] <= most] for name, turns in said.items()}
    for members in (
        *_sharing(traces, lambda trace: [trace.task_id]),
        *_sharing(traces, lambda trace: [trace.group]),
        *_sharing(unnamed, lambda trace: [input_hash("\n".join(said[trace.id]))]),
        *_near_copies([trace for trace in unnamed if own[trace.id]], own),
    ):
        for name in members:
            linked.merge(members[0], name)
    # These two are guesses, and a chain of them could join everything.
    for members in (
        *_sharing(unnamed, lambda trace: sorted(_identifiers(own[trace.id]))),
        *_sharing(unnamed, lambda trace: [input_hash(t) for t in own[trace.id] if is_telling(t)][:1]),
    ):
        size = sum(linked.subset_size(root) for root in {linked[name] for name in members})
        if len(members) <= most and size <= 2 * most:
            for name in members:
                linked.merge(members[0], name)
    names: dict[str, str] = {}
    for trace in sorted(traces, key=lambda t: (not t.task_id, not t.group, t.task_id or t.group or t.id)):
        names.setdefault(linked[trace.id], trace.task_id or trace.group or trace.id)
    return {trace.id: names[linked[trace.id]] for trace in traces}


def _sharing(traces: Iterable[Trace], keys: Callable[[Trace], Iterable[str | None]]) -> list[list[str]]:
    """The ids of those that have a key in common, the rarest key first."""
    members = defaultdict(list)
    for trace in traces:
        for key in filter(None, keys(trace)):
            members[key].append(trace.id)
    return sorted((each for each in members.values() if each[1:]), key=len)


def _near_copies(traces: Sequence[Trace], own: dict[str, list[str]]) -> list[list[str]]:
    """The tools that were called stand for the answer, which tells copies from a template."""
    texts = [
        Text(
            "\n".join(own[trace.id]), " ".join(c.name for each in trace.conversation for c in each.calls), ""
        )
        for trace in traces
    ]
    return [[traces[at].id for at in members] for members in Copies(texts).sets]


def _texts(task: Task, *roles: str) -> Iterator[str]:
    return (turn_text(turn) for turn in input_turns(task.input) if turn["role"] in roles)


class SealedSteps:
    """What marks out the conversations behind validation and exam steps, and other trials of them."""

    def __init__(self, train: Sequence[Task], sealed: Sequence[Task]) -> None:
        self._traces = {task.from_trace for task in sealed}
        self._open = {name for task in train for name in (task.from_trace, task.group) if name}
        self.known = {
            text for task in train for text in (*_texts(task, "user", "assistant", "tool"), task.answer or "")
        }
        """All that training steps hold. None of it is a secret."""
        replies = {task.hash: [task.expected] for task in sealed if isinstance(task.expected, str)}
        said = _rare(sealed, lambda task: [*_texts(task, "user"), *replies.get(task.hash, ())])
        self.quotes = set(filter(is_telling, said))
        self._identifiers = _rare(sealed, lambda task: _identifiers(_texts(task, "user")))
        self._identifiers -= _identifiers(self.known)
        training = {input_hash(task.text) for task in train}
        self._whole = {input_hash(task.text) for task in sealed} - training
        texts = {task.text for task in (*train, *sealed)}
        self._texts = sorted(filter(is_telling, texts))
        self._copies: Copies | None = None

    def touches(self, trace: Trace) -> bool:
        """Apart from its names and its quotes, which are read as for any task."""
        if trace.id in self._traces:
            return True
        if not self._traces or self._open & {trace.id, trace.task_id, trace.group}:
            return False
        whole = "\n".join(turns := trace.user_turns)
        if input_hash(whole) in self._whole or self._identifiers & _identifiers(turns):
            return True
        self._copies = self._copies or Copies([Text(text, "", "") for text in self._texts])
        near = [input_hash(self._texts[at]) in self._whole for at in self._copies.of(whole)]
        # One that is as near to a training step shares only a template with the sealed one.
        return bool(near) and all(near)


def _rare(tasks: Iterable[Task], marks: Callable[[Task], Iterable[str]]) -> set[str]:
    groups = defaultdict(set)
    for task in tasks:
        for mark in marks(task):
            groups[mark].add(task.unit)
    return {mark for mark, units in groups.items() if len(units) <= MOST_SEALED_GROUPS}
