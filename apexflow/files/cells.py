"""A logged value as the value of a trace's column. Each reader raises ValueError with the cause."""

import math
import re
from itertools import zip_longest
from typing import Any

from apexflow.core.redaction import redact
from apexflow.core.trace import key_of
from apexflow.core.values import as_text
from apexflow.files.json_values import unpack

GOOD = """true t yes y pass passed success successful succeeded ok correct good resolved positive thumbs_up
    like wahr vrai ✓ ✔ ✅ 👍"""
BAD = """false f no n fail failed failure error wrong incorrect bad unresolved negative thumbs_down
    dislike falsch faux ✗ ✘ ❌ 👎"""
VERDICTS = dict.fromkeys(GOOD.split(), 1.0) | dict.fromkeys(BAD.split(), 0.0)
SIDE_BY_SIDE = ("actions", "observations")
NOT_RECORDED = {"null", "none", "nan", "nat", "na", "n/a", "#n/a", "\\n", "-", "\N{EN DASH}", "unknown"}


def read_text(value: Any) -> str | None:
    """None for an empty value. A table with gaps stores the id 7 as 7.0, which is read as "7" again."""
    if type(value) is str and value.isascii():
        return value.strip() or None
    if isinstance(value, float):
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    if value is None:
        return None
    if type(value) is int:
        return str(value)
    # JSON can hold half of a surrogate pair, where a logger cut a text short. Parquet cannot.
    return as_text(value).encode(errors="replace").decode().strip() or None


def read_scalar(value: Any) -> str | None:
    """The text of a number or a date, or None where it says "N/A" or the like."""
    text = read_text(value)
    return None if text is None or text.lower() in NOT_RECORDED else text


def read_redacted(value: Any) -> str | None:
    text = read_text(value)
    return text and redact(text)


def read_id(value: Any) -> str | None:
    """An id that has to be redacted, such as an email address, gets a hash to keep it apart from others."""
    if (text := read_text(value)) is None or (hidden := redact(text)) == text:
        return text
    return f"{hidden}-{key_of(text):016x}"


def read_lines(value: Any) -> str | None:
    """A list becomes one item a line."""
    if isinstance(items := unpack(value), list):
        value = "\n".join(" ".join(text.split()) for text in map(read_text, items) if text)
    return read_redacted(value)


def read_actions(value: Any) -> str | None:
    """Also a list of actions beside a list of what each led to."""
    fields = unpack(value)
    if isinstance(fields, dict) and all(isinstance(fields.get(name), list) for name in SIDE_BY_SIDE):
        turns = zip_longest(*(fields[name] for name in SIDE_BY_SIDE), fillvalue="")
        fields = [
            line
            for act, seen in turns
            for line in (f"call act({as_text(act)})", f"result act: {as_text(seen)}")
        ]
    return read_lines(fields)


def read_files(value: Any) -> tuple[str, ...]:
    items = unpack(value)
    if not isinstance(items, list):
        items = re.split(r"[,;|\n]", read_scalar(value) or "")
    return tuple(filter(None, map(read_redacted, items)))


class OffScaleError(ValueError):
    pass


def read_outcome(
    value: Any, scale: tuple[float, float] = (0, 1), pass_at: float | None = None
) -> float | None:
    """`scale` is the worst number and the best. Words and percentages need none."""
    if (text := read_scalar(value)) is None:
        return None
    if (word := text.lower().replace(" ", "_").replace("-", "_")) in VERDICTS:
        return VERDICTS[word]
    try:
        number = float(text.removesuffix("%").replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise ValueError("is not an outcome, such as pass, fail, true, false, 0.5 or 50%") from None
    worst, best = scale
    low, high = sorted(scale)
    number = low + number * (high - low) / 100 if text.endswith("%") else number
    if not low <= number <= high:
        raise OffScaleError(f"is out of range: an outcome is from {worst:g} to {best:g}")
    if pass_at is not None:
        return float((number - pass_at) * (best - worst) >= 0)
    return abs((number - worst) / (best - worst))


def read_release(value: Any) -> int | None:
    if (text := read_scalar(value)) is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", text)):
        raise ValueError("is not the number of an apexflow release")
    return int(match[1])
