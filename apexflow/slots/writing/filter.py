"""What is kept out of a writer's change. Whether a change is any good is for the runs to judge."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Entry, Source
from apexflow.core.redaction import marks_in, redact
from apexflow.core.scan import flaws
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.core.values import clip, input_hash, normalise
from apexflow.slots.writing.question import longest_text
from apexflow.slots.writing.runs import logged_prompt
from apexflow.slots.writing.wording import content_words

LONGEST_CAUSE = 400
FEWEST_QUOTED_WORDS = 8
SHORTEST_ID = 5
ROUND = 50
"""A short number that this divides is a threshold, and no order's."""
SHARED = 0.25
"""A name or id in this share of the tasks is the business's own, and no customer's."""
AMOUNT = re.compile(r"\d+[.,]\d\d")
LIST_MARK = re.compile(r"^([-*•]+|\d+[.)]|(rule|principle) ?\d*:)\s+", re.I)
MARKUP = re.compile(r"</?think>|<\|\w+\|>")
NUMBERED = r"\b(?=\w*\d)\w(?:[.,-]?\w)+"
WORD = re.compile(rf"{NUMBERED}|\b[^\W\d_]{{3,}}\b")
PARTICULAR = re.compile(rf"{NUMBERED}|(?:(?<=[\w,] )|(?<=[:=] \")|(?<=:\"))[A-Z][^\W\dA-Z_]{{2,}}\b")
"""Anything with a digit, bar a lone digit; and a capitalised word that starts no sentence."""


class EntryFilter:
    def __init__(self, evidence: Evidence, traces: Sequence[Trace]) -> None:
        evidence.studied.update({trace.id: trace for trace in traces})
        self._evidence, self._traces = evidence, evidence.studied
        studied = list(self._traces.values())
        texts = _texts_by_task(studied, evidence.train)
        requests = (normalise(own[0]) for own in texts if len(own[0].split()) >= FEWEST_QUOTED_WORDS)
        shared = _shared_questions(evidence.train)
        self._requests = [each for each in requests if each not in shared]
        self._particulars = _particulars(texts, _owners_words(evidence, studied))

    def entry(self, text: str, traces: Iterable[Trace], cause: str = "") -> Entry | None:
        text = text.strip() if "\n" in text.strip() else LIST_MARK.sub("", " ".join(text.split()))
        entry = Entry(text=text, cause=self.cause(cause), sources=sources_of(traces))
        flaw = "it is not an instruction" if len(text.split()) < 2 else ""
        return entry if self.allows(entry, flaw) else None

    def allows(self, entry: Entry, known_flaw: str = "") -> bool:
        """If not, the evidence gets a line that says why."""
        if flaw := known_flaw or self._flaw(entry):
            self._evidence.drop(entry.shown, flaw)
        return not flaw

    def cause(self, text: str) -> str:
        return clip(
            WORD.sub(lambda word: "…" if word[0] in self._particulars else word[0], redact(text)),
            LONGEST_CAUSE,
        )

    def _flaw(self, entry: Entry) -> str | None:
        writer, added = self._evidence.writer, entry.added
        if MARKUP.search(added) or len(entry.text) == (writer and longest_text(writer)):
            return "it was cut off, or holds the writer's own markup"
        if flaw := next(flaws(entry, self._evidence.parent.own.whole, self._traces), None):
            return f"it {flaw}"
        if marks := marks_in(added, beyond=self._evidence.parent.own.whole):
            return f"it holds {marks[0]}, a mark of redaction that real requests do not have"
        copied = next((word for word in WORD.findall(added) if word in self._particulars), None)
        if copied := copied or next((each for each in self._requests if each in normalise(added)), None):
            return f'it copies "{clip(copied, 40)}" from the runs of one customer'
        return None


def _shared_questions(tasks: Sequence[Task]) -> set[str]:
    """Those that several tasks ask word for word, of different images or variables."""
    asked = {(normalise(task.text), task.group or task.hash) for task in tasks if not task.from_trace}
    return {words for words, times in Counter(words for words, _ in asked).items() if times > 1}


def _most_of_one_customer(word: str, tasks: int) -> float:
    """In how many tasks the word can occur and still be one customer's, who can have several."""
    if word.isalpha():
        return max(1, min(SHARED * tasks, 2 + tasks / 50))
    if len(word) < SHORTEST_ID or AMOUNT.fullmatch(word):  # Such as a fee, a time limit or "2FA".
        return int(word.isdecimal() and len(word) > 2 and int(word) % ROUND > 0)
    return max(1, SHARED * tasks)


def sources_of(traces: Iterable[Trace]) -> tuple[Source, ...]:
    return tuple(dict.fromkeys(Source(trace=trace.id, input_hash=trace.input_hash) for trace in traces))


def behind(text: str, shown: Mapping[Trace, str]) -> list[Trace]:
    """For a writer that names no run: those whose words the text shares most, or all if it shares none."""
    shared = {trace: content_words(text) & content_words(run) for trace, run in shown.items()}
    spread = Counter(word for words in shared.values() for word in words)
    weights = {trace: sum(1 / spread[word] for word in sorted(words)) for trace, words in shared.items()}
    best = max(weights.values(), default=0)
    return sorted((trace for trace in shown if weights[trace] >= best / 2), key=lambda trace: -weights[trace])


def _texts_by_task(traces: Sequence[Trace], train: Sequence[Task]) -> list[list[str]]:
    texts: dict[str, list[str]] = defaultdict(list)
    for trace in traces:
        name = trace.step_group or trace.task_id or trace.input_hash
        texts[name] += (text for text in trace.texts() if text != trace.lesson)
        # A lesson's short numbers and names are the owner's policy, but an id in it is a customer's.
        texts[name] += (word for word in re.findall(NUMBERED, trace.lesson or "") if len(word) >= SHORTEST_ID)
    for task in train:
        own_name = task.id if task.id in texts else input_hash(task.text)
        texts[(task.from_trace and task.group) or own_name].append(task.text)
    return list(texts.values())


def _owners_words(evidence: Evidence, traces: Sequence[Trace]) -> set[str]:
    """Those of the prompts, the tools and the labels, in lower case."""
    answers = Counter([*(task.answer for task in evidence.train), *(trace.expected for trace in traces)])
    texts = {
        evidence.parent.setup.texts.whole,
        str(evidence.parent.tools),
        *(str(trace.tools) for trace in traces),
        *(step.tool for trace in traces for step in trace.steps if step.calls),
        logged_prompt(traces),
        *(answer for answer, times in answers.items() if answer and times > 1 and len(answer.split()) < 4),
    }
    return {word.lower() for text in texts for word in WORD.findall(text)}


def _particulars(texts: list[list[str]], owners: set[str]) -> set[str]:
    """The names and numbers that are one customer's. A word that is also written in lower case is no name."""
    words = (word for own in texts for text in own for word in WORD.findall(text))
    known = owners | {word for word in words if word.isalpha() and word.islower()}
    spread = Counter(word for own in texts for word in {w for text in own for w in PARTICULAR.findall(text)})
    return {
        word
        for word, tasks in spread.items()
        if tasks <= _most_of_one_customer(word, len(texts)) and word.lower() not in known
    }
