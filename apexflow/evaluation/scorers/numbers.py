"""The numbers in a reply, as people and models write them."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from apexflow.evaluation.scorers.replies import LATEX_WORDS, SECOND_THOUGHT, is_citation, is_denied

_POWERS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_IRRATIONAL = re.compile(
    r"(?<![\d.])(\d{1,9}+(?:\.\d{1,9}+)?)?"
    r"(?:(?:\\sqrt|√)[{(]?(\d{1,9}+(?:\.\d{1,9}+)?)[})]?|(?<=\d)(?:\\pi\b|π))"
)


def _in_decimals(found: re.Match[str]) -> str:
    return f"{float(found[1] or 1) * (math.sqrt(float(found[2])) if found[2] else math.pi):.9f}"


_UNITS = {"十십": 10, "百백": 100, "千천": 1000, "万萬만": 10**4, "億亿억": 10**8}
_WORTH = {unit: worth for units, worth in _UNITS.items() for unit in units}
_COUNT, _UNIT = r"\d{1,9}+(?:,\d{3}){0,2}(?:\.\d{1,9}+)?", f"[{''.join(_WORTH)}]"
_COMPOUND = f"(?:{_COUNT}{_UNIT}{{1,2}}){{1,9}}(?:{_COUNT})?"


def _summed(found: re.Match[str]) -> str:
    """Chinese, Japanese and Korean write 35,000 as 3万5000 or 3万5千. 万 multiplies all since the last 億."""
    total = group = count = 0.0
    for part in re.findall(f"{_COUNT}|{_UNIT}", found[0]):
        if not (worth := _WORTH.get(part)):
            count = float(part.replace(",", ""))
        elif worth < 10**4:
            group, count = group + count * worth, 0
        else:
            total, group, count = total + (group + count) * worth, 0, 0
    return f"{total + group + count:.15g}"


_SPELLINGS = (
    (re.compile(r"(?![0-9])\d"), lambda digit: str(int(digit[0]))),
    (re.compile(rf"(?<![\d.,])(?={_COUNT}{_UNIT}(?:\d|{_UNIT})){_COMPOUND}"), _summed),
    (re.compile(r"\b(USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|Rs)\.?(?=\d)"), r"\1 "),
    (LATEX_WORDS, r"\1"),
    (re.compile(r"\{([,.])\}|(,)\\!"), r"\1\2"),
    (re.compile(r"\\[,;: ]"), " "),
    (re.compile(r"\\(?=[$%])"), ""),
    (re.compile(r"(-?)\\[dt]?frac(?:\{(-?[\d.]++)\}|(\d))(?:\{([\d.]++)\}|(\d))"), r" \1\2\3/\4\5"),
    (_IRRATIONAL, _in_decimals),
    (re.compile(r"(?:\bnegative|(?:^|(?<=\bis )|(?<=[:=] ))minus) (?=\d)", re.I), "-"),
    (re.compile(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺]+"), lambda power: "^" + power[0].translate(_POWERS)),
    (re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])"), " "),
)
_MARKS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{FRACTION SLASH}\u2019\u066b\u066c", "--/'.,")
NUMBER = re.compile(
    r"""(?<![a-z\d_.^]) (?<!\^[{-]) (?<!\^\{-)               # Not part of a name, nor a unit's power.
    (?P<sign> (?<!-) - [$€£¥₹]? )?
    (?: (?<!\d/) (?: (?P<whole>\d{1,9}) [ ]{1,2} )?          # 2 1/2, but no date.
        (?P<over> \d{1,9}+ (?:\.\d++)? ) / (?P<under> [1-9]\d{0,2}+ (?:\.\d++)? ) (?![\d/])
      | (?P<european>
            \d{1,3} (?: (?>(?:[. ]\d{3})+) ,\d++ | (?>(?:\.\d{3}){2,}) (?!\d) )  # 1.234,5 and 1.234.567
          | (?<!\d,) (?: (?<![\[(]) 0, | \d++ , (?! \d{3}(?!\d) ) ) (?! \d++,\d ) \d++ )  # 2,5; no list.
      | (?P<digits>
            (?: [1-9]\d{0,2} (?: (?:,\d\d){0,4} (?>(?:,\d{3})+) | (?>(?:[ ']\d{3}(?!\d))+) ) (?!\d) | \d++ )
            (?:\.\d++)? | \.\d++ ) )
    (?: (?: e | [ ]? (?:[x*·\u00d7]|\\times|\\cdot) [ ]? 10\^\{? ) (?P<tens>[-+]?\d{1,3}+) \}?
      | \^\{? (?P<power>-?\d{1,3}+) \}? )?""",
    re.I | re.X,
)
SCALE = re.compile(rf" (?:thousand|million|billion|trillion)\b|{_UNIT}", re.I)
SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12, **_WORTH}
ANNOUNCED = re.compile(r"(?:\b(?:final )?answer\W{0,3}(?:is\W?|[:=])|^####)[\s*$€£\\(\[]{0,8}\Z", re.I | re.M)
UNFINISHED = re.compile(
    r"\W{0,3}(?:or|and|to|plus|minus|times|(?:divided|multiplied) by)"
    r"(?: (?:maybe|perhaps|possibly))?\W{1,3}\d"
    r"|, \d++(?:\.\d++)?(?:,| or | and )| ?(?:[-+*/x·÷\u00d7]|\\(?:times|cdot|div)) ?\d"
    r"|[^\n.]{0,80}(?<!\()="
    r"| ?(?:\\sqrt|√)|\. ++\w.{0,200}\n2\. ",
    re.I,
)
UNCLEAR = re.compile(r"^#[A-Z]|^\W{0,2}\([^a-z]*\)$|\d-$|^-?[1-9]\d{0,2}\.\d{3} ?(?:€|EUR)")
"""A spreadsheet's error, a loss as an accountant writes it, and what may be a thousand euros or one."""
PLAIN_NUMBER = "one number such as -1234.5, with a point and not a comma before its decimals"
CONTRAST = re.compile(r"\b(?:but|however|instead|(?:so|then|therefore),? the total)\b", re.I)


class Number(NamedTuple):
    start: int
    end: int
    value: float


def one_spelling(text: str) -> str:
    """LaTeX, fractions in one character and raised digits, written as on a keyboard."""
    for pattern, plain in _SPELLINGS:
        text = pattern.sub(plain, text)
    return unicodedata.normalize("NFKC", text).translate(_MARKS)


def numbers_in(text: str) -> Iterator[Number]:
    """The text is in `one_spelling`."""
    return (Number(*found.span(), _value(found)) for found in NUMBER.finditer(text))


def _value(found: re.Match[str]) -> float:
    if found["over"]:
        value = float(found["whole"] or 0) + float(found["over"]) / float(found["under"])
    elif found["european"]:
        value = float(re.sub("[. ]", "", found["european"]).replace(",", "."))
    else:
        value = float(re.sub("[,' ]", "", found["digits"]))
    try:
        value = value ** int(found["power"] or 1) * 10.0 ** int(found["tens"] or 0)
    except ArithmeticError:
        return math.nan
    return -value if found["sign"] else value


class Amount(NamedTuple):
    value: float
    scale: float

    def is_same(self, other: "Amount") -> bool:
        """1.2 million answers both how many and how many millions, but is not 1.2 billion."""
        one_is_bare = 1 in (self.scale, other.scale)
        in_full = _is_close(self.value * self.scale, other.value * other.scale)
        return in_full or (one_is_bare and _is_close(self.value, other.value))


def _amount(text: str, number: Number) -> Amount:
    word = SCALE.match(text, number.end)
    return Amount(number.value, SCALES[word[0].strip().lower()] if word else 1)


def expected_number(text: str) -> Amount | None:
    """None unless it holds one number. An owner's 0,5 may as well be two."""
    found = list(NUMBER.finditer(text := one_spelling(text).strip()))
    if len(found) != 1 or found[0]["european"] or UNCLEAR.search(text):
        return None
    return _amount(text, Number(*found[0].span(), _value(found[0])))


def final_number(reply: str) -> Amount | None:
    """The number after "the answer is", or else the last."""
    text = one_spelling(reply)
    if not (found := [each for each in numbers_in(text) if not is_denied(text, each.start)]):
        return None
    final = next((each for each in reversed(found) if not is_citation(text, each.start - 1)), found[-1])
    announced = (
        each for each in reversed(found) if ANNOUNCED.search(text, max(each.start - 30, 0), each.start)
    )
    last = next(announced, final)
    if UNFINISHED.match(text, last.end) or any(
        turn.search(text, last.end) for turn in (SECOND_THOUGHT, CONTRAST)
    ):
        last = final
    return _amount(text, last)


def _is_close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-6) and abs(one - other) < 0.005
