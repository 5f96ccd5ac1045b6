"""Whether a reply holds a text as whole words, in any script."""

import regex
from pydantic import JsonValue

from apexflow.core.values import as_text, normalise
from apexflow.evaluation.scorers.numbers import numbers_in, one_spelling
from apexflow.evaluation.scorers.replies import is_denied

_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
LETTER = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}_]--[[{_UNSPACED}\p{{Hangul}}]&&\P{{Inherited}}]]", regex.V1)
"""Of a script that puts a space after each word."""
HANGUL, ANY_LETTER, MARK = map(regex.compile, (r"\p{Hangul}", r"[\p{L}\p{M}]", r"\p{M}"))
KOREAN_ENDING = regex.compile(
    r"(?:입니|이었|였|이에|예요|이라|인데|이므로)\p{Hangul}{0,8}"
    r"|(?:에서|에게|으로|까지|부터|보다|처럼|라고|이다|이고|이며|이야|[은는이가을를의에와과도만로요야다죠임]){0,3}(?!\p{Hangul})"
)
"""Korean joins these to a word. Any other syllable makes it another word."""
DENIED_AFTER = regex.compile(r"'t\b|[이가은는]? ?아[니닙닌님]|では(?:ない|あり)|じゃ(?:ない|あり)")
PART_OF_NUMBER = regex.compile(r"\d[.,]\d")
VERSION = regex.compile(r"\.\d")
WHOLE_NUMBER = regex.compile(r"-?(?:0|[1-9][0-9]{0,14})")


def holds(reply: str, wanted: JsonValue) -> bool:
    """A number is found by its value. 007 and 3.10 are not numbers, unless the task file says so."""
    words = normalise(as_text(wanted))
    if isinstance(wanted, float) or WHOLE_NUMBER.fullmatch(words):
        text = one_spelling(reply)
        places = (each[:2] for each in numbers_in(text) if each.value == float(words))
        return any(_is_alone(text, start, end) and not is_denied(text, start) for start, end in places)
    text, at = normalise(reply), -1
    while words and (at := text.find(words, at + 1)) >= 0:
        if _begins(text, at) and _ends(text, at + len(words)) and not is_denied(text, at):
            return True
    return False


def _is_alone(text: str, start: int, end: int) -> bool:
    """Of a number: not part of a name, nor of a version such as 1.0.5."""
    is_joined = LETTER.match(text, end) or (start and LETTER.match(text, start - 1))
    return not (is_joined or VERSION.match(text, end))


def _begins(text: str, at: int) -> bool:
    if at > 1 and PART_OF_NUMBER.match(text, at - 2):
        return False
    if at and text[at - 1] == "-" and not text[at - 2 : at - 1].strip() and text[at] in "0123456789$€£":
        return False
    return not (at and any(kind.match(text, at - 1) and kind.match(text, at) for kind in (LETTER, HANGUL)))


def _ends(text: str, end: int) -> bool:
    if PART_OF_NUMBER.match(text, end - 1) or DENIED_AFTER.match(text, end):
        return False
    if HANGUL.match(text, end - 1):
        return bool(KOREAN_ENDING.match(text, end))
    joins = LETTER.match(text, end - 1) and LETTER.match(text, end)
    return not (joins or (ANY_LETTER.match(text, end - 1) and MARK.match(text, end)))
