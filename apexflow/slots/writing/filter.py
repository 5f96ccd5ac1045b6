"""What a writer's line must pass to become an entry, and which traces it then cites."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from apexflow.core.examples import Entry, Source
from apexflow.core.redaction import redact
from apexflow.core.trace import Trace
from apexflow.core.values import Value, clip, normalise
from apexflow.slots.writing.openings import described
from apexflow.slots.writing.wording import content_words, repeats

LONGEST_ENTRY = 280
LONGEST_CAUSE = 400
UNUSABLE = "Dropped a reply of the writer: it was cut off or malformed."

LIST_MARK = re.compile(r"^([-*#>•]+|\d+[.)]|(rule|principle) ?\d*:)\s+", re.I)
UNFINISHED = re.compile(r"(\.\.\.|…|[:,;?]|\b(a|an|the|and|or|to|of|with))$")
MARKUP = re.compile(r"</?think>|<\|\w+\|>")
# Anything with a digit, bar a lone digit; and a capitalised word that starts no sentence.
PARTICULAR = re.compile(r"\b(?=\w*\d)\w(?:[.,-]?\w)+|(?<=[\w,] )[A-Z][a-z]{2,}\b")


class Proposal(Value):
    entries: tuple[Entry, ...] = ()
    """New ones only."""
    dropped: tuple[str, ...] = ()
    """A line for each thing that was discarded, with the reason."""


class EntryFilter:
    """Collects a proposal, keeping only the lines that are sound and new."""

    def __init__(
        self,
        traces: Sequence[Trace],
        *,
        prompt: str,
        instructions: str,
        held: Sequence[Entry],
        rejected: Sequence[str],
    ) -> None:
        self.entries: list[Entry] = []
        self.dropped: list[str] = []
        self._traces = traces
        self._prompt = prompt
        self._known = {
            **dict.fromkeys(_sentences(instructions), "it echoes the writer's instructions"),
            **dict.fromkeys(_sentences(prompt), "the prompt already says so"),
            **dict.fromkeys(rejected, "it was tried before and did not help"),
            **{entry.text: f"it is a near-duplicate of entry {entry.id}" for entry in held},
        }

    def offer(self, text: str, traces: Iterable[Trace], cause: str = "") -> None:
        line = tidy(text)
        if flaw := self._flaw(line):
            self.drop(line, flaw)
            return
        sources = dict.fromkeys(Source(trace=trace.id, input_hash=trace.input_hash) for trace in traces)
        self.entries.append(
            Entry(text=line, cause=clip(redact(cause), LONGEST_CAUSE), sources=tuple(sources))
        )
        self._known[line] = "it is a near-duplicate of another in this proposal"

    def offer_opened(self, text: str, opening: str, shown: Mapping[Trace, str], cause: str = "") -> None:
        """A line that goes on from an opening of ours. What the writer added must not be made up."""
        added = content_words(text) - content_words(opening)
        support = sum(bool(added & content_words(excerpt)) for excerpt in shown.values())
        if support >= min(2, len(shown)) or added & content_words(described(opening, self._prompt)):
            self.offer(text, shown, cause)
        else:
            self.drop(text, "the runs behind it do not bear out its condition")

    def drop(self, text: str, why: str) -> None:
        self.dropped.append(f'Dropped "{clip(redact(text), 100)}": {why}.')

    def drop_reply(self) -> None:
        self.dropped.append(UNUSABLE)

    def proposal(self) -> Proposal:
        return Proposal(entries=tuple(self.entries), dropped=tuple(self.dropped))

    def _flaw(self, line: str) -> str | None:
        if len(line) > LONGEST_ENTRY:
            return f"it is longer than {LONGEST_ENTRY} characters"
        if len(line.split()) < 2 or not content_words(line) or UNFINISHED.search(line) or MARKUP.search(line):
            return "it is not a whole instruction"
        if redact(line) != line:
            return "it holds a secret or a personal detail"
        if copied := self._copied(line):
            return f'it copies "{copied}" from one trace'
        return next((why for known, why in self._known.items() if repeats(line, known)), None)

    def _copied(self, line: str) -> str | None:
        """A name, id, number or whole task that belongs to the runs of a single task."""
        tasks = [trace.task for trace in self._traces if len(trace.task.split()) >= 5]
        if quoted := next((task for task in tasks if normalise(task) in normalise(line)), None):
            return clip(quoted, 40)
        for particular in PARTICULAR.findall(line):
            # Feedback is not searched: a number there is usually the very limit that a rule should state.
            whole_word = re.compile(rf"(?<![^\W_]){re.escape(particular)}(?![^\W_])")
            owners = {
                trace.task_id or trace.input_hash
                for trace in self._traces
                if whole_word.search(f"{trace.task} {trace.actions} {trace.output} {trace.expected}")
            }
            if len(owners) == 1 and normalise(particular) not in normalise(self._prompt):
                return str(particular)
        return None


def tidy(text: str) -> str:
    return LIST_MARK.sub("", " ".join(text.replace("**", "").split()))


def behind(text: str, shown: Mapping[Trace, str]) -> list[Trace]:
    """Of the traces shown to the writer, those whose words the text shares most; all, if it shares none."""
    shared = {trace: content_words(text) & content_words(excerpt) for trace, excerpt in shown.items()}
    spread = Counter(word for words in shared.values() for word in words)
    weights = {trace: sum(1 / spread[word] for word in sorted(words)) for trace, words in shared.items()}
    best = max(weights.values())
    return sorted((trace for trace in shown if weights[trace] >= best / 2), key=lambda trace: -weights[trace])


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+|\n", text)
