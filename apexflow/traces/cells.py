"""A logged value as the value of a trace's column. Each reader raises ValueError with the cause."""

import math
import re
from typing import Any

from apexflow.files.json_rows import unpack
from apexflow.traces.redaction import redact
from apexflow.values import as_text

GOOD = "true t yes y pass passed success successful succeeded ok correct good resolved wahr vrai ✓ ✔ ✅ 👍"
BAD = "false f no n fail failed failure error wrong incorrect bad unresolved falsch faux ✗ ✘ ❌ 👎"
VERDICTS = dict.fromkeys(GOOD.split(), 1.0) | dict.fromkeys(BAD.split(), 0.0)
NOT_RECORDED = {"null", "none", "nan", "nat", "na", "n/a", "#n/a", "\\n", "-", "\N{EN DASH}", "unknown"}


def read_text(value: Any) -> str | None:
    """None for an empty value. A table with gaps stores the id 7 as 7.0, which is read as "7" again."""
    if isinstance(value, float):
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    if value is None:
        return None
    # JSON can hold half of a surrogate pair, where a logger cut a text short. Parquet cannot.
    return as_text(value).encode(errors="replace").decode().strip() or None


def read_scalar(value: Any) -> str | None:
    """The text of a number or a date, or None where it says "N/A" or the like."""
    text = read_text(value)
    return None if text is None or text.lower() in NOT_RECORDED else text


def read_redacted(value: Any) -> str | None:
    text = read_text(value)
    return text and redact(text)


def read_lines(value: Any) -> str | None:
    """A list becomes one item a line."""
    if isinstance(items := unpack(value), list):
        value = "\n".join(" ".join(text.split()) for text in map(read_text, items) if text)
    return read_redacted(value)


def read_files(value: Any) -> tuple[str, ...]:
    items = unpack(value)
    if not isinstance(items, list):
        items = re.split(r"[,;|\n]", read_scalar(value) or "")
    return tuple(filter(None, map(read_redacted, items)))


def read_outcome(value: Any) -> float | None:
    if (text := read_scalar(value)) is None:
        return None
    if text.lower() in VERDICTS:
        return VERDICTS[text.lower()]
    try:
        number = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError("is not an outcome, such as pass, fail, true, false, 0.5 or 50%") from None
    if not 0 <= number <= 1:
        raise ValueError("is out of range: an outcome is from 0 to 1")
    return number


def read_release(value: Any) -> int | None:
    if (text := read_scalar(value)) is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", text)):
        raise ValueError("is not the number of an apexflow release")
    return int(match[1])
