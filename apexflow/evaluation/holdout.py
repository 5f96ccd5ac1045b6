"""Keeps validation and exam text away from proposers and profiles."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from apexflow.core.attachments import LABEL, labelled
from apexflow.core.examples import Example, Learned
from apexflow.core.profile import Profile
from apexflow.core.redaction import redact
from apexflow.core.task import Task, accepted_in
from apexflow.core.trace import Trace
from apexflow.core.values import as_text, clip, input_hash, normalise
from apexflow.evaluation.conversations import SealedSteps
from apexflow.evaluation.copies import copies_among
from apexflow.store.traces import TraceTable

SAMPLED = 500
SHORTEST_QUOTE = 12
"""A shorter input, such as "balance", turns up in other text by chance, so it is matched only whole."""
FEWEST_FIELD_WORDS = 4
"""A shorter field is a name or a category, and tells nothing of its task."""


def _words(text: str) -> list[str]:
    """Blind to punctuation and to JSON's escapes, so that a quote is found inside a logged tool call."""
    unescaped = re.sub(r"\\u([0-9a-fA-F]{4})|\\+[nrt]", lambda m: chr(int(m[1], 16)) if m[1] else " ", text)
    return re.findall(r"[^\W_]+", normalise(unescaped))


def _fields(task: Task) -> list[str]:
    """A trace may hold just one field of an input, such as a ticket's body, or one variable."""
    given = [*(task.input.values() if isinstance(task.input, dict) else ()), *task.variables.values()]
    texts = (LABEL.sub("", labelled(field)) for field in given if isinstance(field, str))
    return [text for text in texts if len(_words(text)) >= FEWEST_FIELD_WORDS]


def _answers(task: Task) -> set[str]:
    """However the domain's scorer reads a list, each of its items is part of the answer."""
    items = () if task.expected is None else accepted_in(task.expected, lists=True)
    return {*task.answers, *map(as_text, items)}


def _asked(task: Task) -> str:
    """Its words. Fields that are sent as JSON keep the labels of their attachments."""
    return task.text if len(task.text) <= len(task.shown) else task.shown


class Holdout:
    def __init__(self, domains: Sequence[Sequence[Sequence[Task]]]) -> None:
        """From each domain's training, validation and exam tasks."""
        training = [task for train, _, _ in domains for task in train]
        sealed = [task for _, validation, exam in domains for task in (*validation, *exam)]
        steps = [task for task in sealed if task.from_trace]
        whole = [t for t in sealed if not t.from_trace]
        self._steps = SealedSteps([task for task in training if task.from_trace], steps)
        known = {answer for task in training for answer in _answers(task)}
        answers = [answer for task in whole for answer in _answers(task) - known]
        shared = {field for task in training for field in _fields(task)}
        fields = {field for task in sealed for field in _fields(task)} - shared
        self.hashes = {key for task in whole for key in (task.hash, input_hash(task.text), *task.logged_as)}
        # A trace's hash is that of its first turn, which may be a greeting. So no step seals by its text's.
        self.hashes |= {task.hash for task in steps}
        self.hashes |= {task.trace_hash for task in whole}
        self._training = {input_hash(task.text) for task in training}
        self._own_runs = {t.trace_hash for t in training if t.is_more_than_words and not t.from_trace}
        """Of the training tasks that are more than their words. A logged trace is known only by words."""
        self._domains = {task.domain for task in sealed}
        self._names: dict[str, set[str]] = defaultdict(set)
        """The ids and groups of the sealed tasks, each with its domains."""
        for task in sealed:
            for name in filter(None, (task.id, task.group)):
                self._names[normalise(name)].add(task.domain)
        ordered, self._copies = copies_among([*training, *sealed], words_only=True)
        hashes = {task.hash for task in sealed}
        self._is_sealed = [task.hash in hashes for task in ordered]
        self._copied: dict[str, bool] = {}
        self._quotes: set[tuple[str, ...]] = set()
        self._lengths: dict[tuple[str, ...], set[int]] = defaultdict(set)
        """Of the quotes, by their first two words."""
        self._add_quotes(self._steps.quotes)
        self._quotes -= {quote for text in self._steps.known for quote in self._quotes_in(text)}
        self._add_quotes((*map(_asked, whole), *answers, *fields))
        # A short request, such as "exchange rate", can also be a label, which every rule needs to name.
        labels = {quote for answer in known if answer for quote in self._quotes_in(answer)}
        self._quotes -= {quote for quote in labels if len(quote) < FEWEST_FIELD_WORDS}
        self._shared = self._shared_quotes(training, whole)

    def _shared_quotes(self, training: Sequence[Task], sealed: Sequence[Task]) -> set[tuple[str, ...]]:
        """A question that training tasks ask too, of other images, is no secret. Which image it was is."""
        asked = {_asked(task) for task in sealed if task.is_more_than_words}
        asked |= set(map(redact, asked))
        texts = {_asked(task) for task in training} if asked else ()
        return {quote for text in texts for quote in self._quotes_in(text)} & {
            tuple(_words(t)) for t in asked
        }

    def _add_quotes(self, texts: Iterable[str]) -> None:
        for text in texts:
            for words in map(_words, {text, redact(text)}):
                if len(" ".join(words)) >= SHORTEST_QUOTE:
                    self._quotes.add(tuple(words))
                    self._lengths[tuple(words[:2])].add(len(words))

    def _quotes_in(self, text: str) -> Iterator[tuple[str, ...]]:
        words = tuple(_words(text)) if self._quotes else ()
        for at in range(len(words)):
            for length in (1, *self._lengths.get(words[at : at + 2], ())):
                if words[at : at + length] in self._quotes:
                    yield words[at : at + length]

    def quoted_in(self, text: str) -> bool:
        return any(quote not in self._shared for quote in self._quotes_in(text))

    def touches(self, trace: Trace) -> bool:
        if trace.input_hash in self._own_runs:
            return any(map(self.quoted_in, trace.texts()))
        return (
            trace.input_hash in self.hashes
            or self._is_named_by(trace)
            or self.copied_in(trace.task)
            or self._steps.touches(trace)
            or any(any(self._quotes_in(text)) for text in trace.texts())
        )

    def copied_in(self, text: str) -> bool:
        """Whether the text is a near-copy of a sealed task. A training task's own text is none."""
        if (key := input_hash(text)) not in self._copied:
            near = key not in self._training and any(self._is_sealed[at] for at in self._copies.of(text))
            self._copied[key] = near
        return self._copied[key]

    def clean(self, profile: Profile, cited: Mapping[str, Trace] | None = None) -> Profile:
        """Drops what was drawn from a trace that is now sealed. `cited` are its traces, by id."""
        sealed = {name for name, trace in (cited or {}).items() if self.touches(trace)}

        def is_clean(part: Learned) -> bool:
            drawn = any(each.input_hash in self.hashes or each.trace in sealed for each in part.sources)
            return not (
                drawn
                or self.quoted_in(part.text)
                or (isinstance(part, Example) and self.copied_in(part.input))
            )

        return profile.keeping(is_clean)

    def _is_named_by(self, trace: Trace) -> bool:
        """Ids are a domain's own. A trace's own id counts too, unless it is only the number of a row."""
        names = (trace.task_id, trace.group, None if trace.id.isdecimal() else trace.id)
        domains = {domain for name in names if name for domain in self._names.get(normalise(name), ())}
        return trace.domain in domains or bool(domains and trace.domain not in self._domains)


def sealed_note(table: TraceTable, holdout: Holdout) -> str | None:
    """How many of the logged traces are kept from the writer, judged on a sample."""
    sample = table.sample(SAMPLED) if holdout.hashes and table.pin() else []
    if not (sealed := [trace for trace in sample if holdout.touches(trace)]):
        return None
    near = [
        trace for trace in sealed if trace.input_hash not in holdout.hashes and holdout.copied_in(trace.task)
    ]
    among = f"{'a sample of ' * (len(sample) == SAMPLED)}{len(sample):,} logged traces"
    note = f"{len(sealed):,} of {among} hold or name a validation or exam task, and are kept from the writer."
    if near:
        note += (
            f" {len(near):,} of them, such as {clip(near[0].id, 40)}, are near-copies of one. "
            "To overrule that, set `near_copies = false` under the domain."
        )
    return note
