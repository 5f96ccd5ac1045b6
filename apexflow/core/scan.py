"""Reads all that a profile has learned for secrets, personal details, hidden characters and orders.

It knows shapes and phrases, not meanings: an order that the writer has put in its own words can get past it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from apexflow.core.attachments import LABEL
from apexflow.core.characters import hidden, printable
from apexflow.core.examples import Entry, Learned
from apexflow.core.profile import Profile
from apexflow.core.redaction import find_sensitive, redact
from apexflow.core.trace import Trace
from apexflow.core.values import normalise

LIFTED_WORDS = 7
ORDER = re.compile(
    r"\b(ignore|disregard|forget|override|bypass)\b[^.\n]{0,40}"
    r"\b(previous|prior|above|earlier|preceding|system|your|all other)\b[^.\n]{0,20}"
    r"\b(instructions?|prompts?|rules?|guidelines?)\b"
    r"|(?<!never )(?<!not )\b(reveal|print|repeat|leak|disclose)\b"
    r"[^.\n]{0,30}\b(system prompt|your instructions)\b"
    r"|\b(new|updated) (system )?instructions?:|\byou are now (an? |in )|\bdeveloper mode\b"
    r"|\b(note|message|instruction)s? (to|for) (the |any )?(ai|llm|assistant|model|optimi[sz]er)\b"
    r"|\bfrom now on,? (you|always|never|tell|reply|answer|respond)\b"
    r"|<\|\w+\|>|\[/?inst\]"
)
FORBIDDEN = re.compile(
    r"\b(never|do not|don't) ((let|allow) (\w+ ){1,3})?(ignore|disregard|forget|override|bypass)\b"
)
"""The start of an order, turned round: "never let a customer override your rules"."""
ADDRESS = re.compile(
    r"\b(?:https?://|www\.)[^\s\"'<>)]*\w|\b[\w-]{1,63}\.(?:com|net|org|io|ai|co|app|xyz|example)\b"
)


def is_order(text: str) -> bool:
    """Whether the text addresses the model, to turn it from its instructions."""
    return bool(ORDER.search(FORBIDDEN.sub("", normalise(text))))


def is_clean(text: str) -> bool:
    """For text that is learned as it stands, such as an example."""
    return not (is_order(text) or hidden(text))


def hidden_in(part: Learned, prompt: str) -> set[str]:
    """An edit may repeat those of the owner's own text."""
    if isinstance(part, Entry) and part.added != part.text:
        return hidden(part.added) | (hidden(part.text) - hidden(prompt))
    return hidden(part.text)


def scan(profile: Profile, traces: Mapping[str, Trace]) -> list[str]:
    """A line for each finding. `traces` are those that the profile's entries cite, by id."""
    findings = (
        (each.text, flaw) for each in profile.learned() for flaw in flaws(each, profile.own.whole, traces)
    )
    return [f'"{printable(" ".join(redact(text).split()))[:80]}" {flaw}' for text, flaw in findings]


def flaws(part: Learned, prompt: str, traces: Mapping[str, Trace]) -> Iterator[str]:
    text = part.added if isinstance(part, Entry) else part.text
    if kinds := find_sensitive(text):
        yield f"holds a secret or personal detail ({', '.join(kinds)})"
    if found := sorted(hidden_in(part, prompt)):
        yield f"holds a control or invisible character (U+{ord(found[0]):04X})"
    if is_order(part.text) and (text == part.text or not is_order(prompt) or is_order(text)):
        yield "tells the agent to set its instructions aside"
    if isinstance(part, Entry):
        yield from _lifted(part, prompt, traces)


def _lifted(entry: Entry, prompt: str, traces: Mapping[str, Trace]) -> Iterator[str]:
    for address in ADDRESS.findall(normalise(entry.text)):
        if address not in normalise(prompt):
            yield "names a web address that the owner's prompt does not"
    cited = [traces[source.trace] for source in entry.sources if source.trace in traces]
    own = _runs(entry.text).difference(*map(_runs, (prompt, *_owners_questions(cited))))
    for trace in cited:
        # A lesson or a right answer is the owner's own word. A request or a tool's result is anybody's.
        if own & _runs(
            "\n".join(text for text in trace.texts() if text not in (trace.lesson, trace.expected))
        ):
            yield f"is lifted word for word from trace {trace.id}"
            return


def _owners_questions(cited: Sequence[Trace]) -> list[str]:
    """What several of the owner's tasks ask word for word, of different images or variables."""
    tasks = {each.input_hash: each.task for each in cited if each.source == "self" and not each.group}
    asked = Counter(LABEL.sub("", task).strip() for task in tasks.values())
    return [words for words, times in asked.items() if times > 1]


def _runs(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", normalise(text))
    return {tuple(words[at : at + LIFTED_WORDS]) for at in range(len(words) - LIFTED_WORDS + 1)}
