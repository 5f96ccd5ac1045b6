"""How alike two short instructions are, judged by their words."""

import math
import re
from collections.abc import Callable, Iterable, Iterator

from apexflow.core.values import normalise

DUPLICATE_FROM = 0.8
SAME_FROM = 0.85
PADDED_FROM = 4
"""A text of this many words is repeated by any other that holds them all."""

NEGATION = re.compile(r"\b(never|not|no|cannot|avoid|refrain|without)\b|n['\u2019]t\b")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
NAME = re.compile(r"\b[a-z]+(?:_|[A-Z])\w+")
"""The tool or field that a rule applies to, as in "before calling cancel_order"."""
VALUE = re.compile(f"{NAME.pattern}|{NUMBER.pattern}")
DIRECTION = re.compile(r"\bfrom (\w+) (?:in)?to (\w+)")
NEW_CLAUSE = re.compile(r"[,;.]|\b(?:when|whenever|if|before|after|until|unless|call)\b", re.I)
ANSWERING = re.compile(
    r"\b(?:answer|reply|respond|say|label|classify|route|choose|return|output|intent|category)\b", re.I
)
FILLER = frozenset(
    re.findall(
        r"\w+",
        """a about agent all always an and any are as assistant at be by can do don each ensure every for from
        has have if in into is it its make must of on or please s should sure t that the their them then there
        these they this to was when which will with you your""",
    )
)
OPPOSITES = (
    ("before", "after"),
    ("upper", "lower"),
    ("uppercase", "lowercase"),
    ("first", "last"),
    ("more", "less"),
    ("include", "exclude"),
    ("enable", "disable"),
)


def content_words(text: str) -> frozenset[str]:
    return frozenset(_words_in_order(text))


def _words_in_order(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", NEGATION.sub(" ", normalise(text)))
    return [_stem(word) for word in words if word not in FILLER]


def similarity(one: str, other: str) -> float:
    """The cosine of their content words, or 0 when they differ in a negation, an opposite or a number."""
    first, second = content_words(one), content_words(other)
    if not first & second or _opposed(one, other) or _each_has_its_own(NUMBER.findall, one, other):
        return 0.0
    return len(first & second) / math.sqrt(len(first) * len(second))


def repeats(new: str, old: str) -> bool:
    """Whether `new` is a near-duplicate of `old`, with or without detail added."""
    words, likeness = content_words(old), similarity(new, old)
    padded = likeness > 0 and len(words) >= PADDED_FROM and words <= content_words(new)
    return padded or likeness >= DUPLICATE_FROM


def _opposed(one: str, other: str) -> bool:
    only_one = content_words(one) - content_words(other)
    only_other = content_words(other) - content_words(one)
    swapped = any(
        _stem(a) in only_one and _stem(b) in only_other for pair in OPPOSITES for a, b in (pair, pair[::-1])
    )
    return swapped or (_negations(one) - _negations(other)) % 2 == 1


def _each_has_its_own(find: Callable[[str], Iterable[str]], one: str, other: str) -> bool:
    """A number or a name that only one of them has is added detail."""
    first, second = (set(find(text)) for text in (one, other))
    return bool(first - second and second - first)


def _subjects(rule: str) -> Iterator[str]:
    """Its names, less an answer that it says to give, on which two rules may disagree."""
    for name in NAME.finditer(rule):
        if not ANSWERING.search(NEW_CLAUSE.split(rule[: name.start()])[-1]):
            yield name[0]


def _negations(text: str) -> int:
    """A trailing ", not that" or ", with no such" only adds detail, so it does not turn the sense."""
    main = re.split(r"[,;] (?:and |but |with )?(?:not|no)\b", normalise(text))[0]
    return len(NEGATION.findall(main))


def _stem(word: str) -> str:
    stem = re.sub(r"(?<=\w{3})(ations?|ing|ed|es|e|(?<!s)s|ly)$", "", word)
    return re.sub(r"(\w)\1$", r"\1", stem)


def clashes(one: str, other: str) -> bool:
    """Whether two entries say the same thing, or one says its opposite, so that only one should stand.

    In doubt, both do: an exception, or the rule for the next tier, has nearly all the words of its rule.
    """
    if _each_has_its_own(_subjects, one, other) or _each_has_its_own(DIRECTION.findall, one, other):
        return False
    first, second = sorted(map(content_words, (one, other)), key=len)
    if turns := abs(_negations(one) - _negations(other)):
        return turns == 1 and _clauses(one) == _clauses(other)
    is_close = len(first & second) >= SAME_FROM * len(second) > 0
    if first <= second:
        return is_close or _extends(*sorted(map(_words_in_order, (one, other)), key=len))
    is_swapped = len(first - second) == 1 and _opposed(one, other)
    return is_close and (is_swapped or _differ_in_one_value(one, other))


def _clauses(rule: str) -> set[tuple[str, ...]]:
    """They may change places, but the order within one says who does what."""
    return {tuple(_words_in_order(clause)) for clause in NEW_CLAUSE.split(rule)} - {()}


def _extends(short: list[str], long: list[str]) -> bool:
    """With words before or after it. Words in its midst may make it another rule."""
    return len(short) >= max(PADDED_FROM, len(long) / 2) and f" {' '.join(short)} " in f" {' '.join(long)} "


def _differ_in_one_value(one: str, other: str) -> bool:
    """A number or a label."""
    first, second = (set(VALUE.findall(text)) for text in (one, other))
    rest = {content_words(VALUE.sub(" ", text)) for text in (one, other)}
    return len(first - second) == len(rest) == 1 or _but_its_label(one) == _but_its_label(other) != ""


def _but_its_label(rule: str) -> str:
    """Empty unless it ends by saying what to answer."""
    start = rule.rstrip(". ").rpartition(" ")[0]
    return normalise(start) if ANSWERING.search(NEW_CLAUSE.split(start)[-1]) else ""
