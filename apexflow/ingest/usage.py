"""The model, tokens, cost and duration of a run, under the names that providers and tools give them."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from apexflow.files.cells import read_redacted
from apexflow.files.names import fold
from apexflow.files.transcript import Fields, first_of, mapping

NAMES = {
    "model": ("model_name", "model_id", "model_version", "provided_model_name"),
    "input_tokens": (
        *("prompt_tokens", "total_prompt_tokens", "prompt_token_count", "prompt_eval_count"),
        "input_token_count",
    ),
    "output_tokens": (
        *("completion_tokens", "total_completion_tokens", "candidates_token_count", "eval_count"),
        "output_token_count",
    ),
    "cost": ("total_cost", "cost_usd", "total_cost_usd", "calculated_total_cost", "estimated_cost_usd"),
    "duration": ("duration_s", "duration_seconds", "seconds", "latency", "duration_ms", "latency_ms"),
}
"""After each column's own name."""
DECIMAL_COMMA = re.compile(r"(?<=^0),|,(?!\d{3}$)")
"""One that cannot stand between thousands."""
SUMS = ("input_tokens", "output_tokens", "cost")
COUNTS = ("usage_details", "usage", "usage_metadata", "token_usage", "tokens", "metrics", "final_metrics")
"""The objects that hold counts of tokens."""
AROUND = (
    *("response", "output", "outputs", "body", "message", "kwargs", "info", "llm_output"),
    *("response_metadata", "generations", "output_body_json"),
)
"""Where a model's whole response may be."""
APART = {
    "input_tokens": (
        *("cache_read_input_tokens", "cache_creation_input_tokens", "cache_write_input_tokens"),
        *("cache_read", "cache_write", "input_cache_read", "input_cache_creation", "input_cached_tokens"),
    ),
    "output_tokens": (
        *("thoughts_token_count", "thoughts", "reasoning", "output_reasoning", "output_reasoning_tokens"),
    ),
}
"""Tokens that some count beside the others, and not among them."""
LARGEST = 10**12
DEEPEST = 7
_COLUMNS = {fold(name): column for column, names in NAMES.items() for name in reversed((column, *names))}


def usage_of(record: Any) -> Fields:
    """What a message, a span or a run says of itself, or else what a model's response in it says."""
    fields = _folded(record)
    return _inside(fields, DEEPEST) | _own(fields)


def usage_in(value: Any, depth: int = DEEPEST) -> Fields:
    """Only what comes with a count of tokens: an answer about cars may have a `model` and a `cost` too."""
    if isinstance(value, list):
        return usage_in(value[0], depth - 1) if value and depth > 0 else {}
    own, inside = _own(fields := _folded(value)), _inside(fields, depth)
    return inside | own if "input_tokens" in own or "output_tokens" in own else inside


def read_usage(column: str, value: Any, field: str = "") -> Any:
    """None for what is no such figure, since the run can do without it."""
    if column == "model":
        return read_redacted(value.strip('"')) if isinstance(value, str) else None
    try:
        number = float(DECIMAL_COMMA.sub(".", str(value).removeprefix("$")))
    except ValueError:
        return None
    if not 0 <= number < LARGEST:
        return None
    if column == "duration" and fold(field).endswith("ms"):
        return number / 1000
    return round(number) if column.endswith("tokens") else number


def summed(parts: Iterable[Fields]) -> Fields:
    """The model is the one that was called most."""
    parts = [*parts]
    models = Counter(each["model"] for each in parts if "model" in each)
    figures = {name: [each[name] for each in parts if name in each] for name in SUMS}
    sums = {name: round(sum(each), 12) for name, each in figures.items() if each}
    return sums | ({"model": models.most_common(1)[0][0]} if models else {})


def duration_of(times: Iterable[datetime | None]) -> Fields:
    known = [*filter(None, times)]
    seconds = (max(known) - min(known)).total_seconds() if known else 0
    return {"duration": seconds} if seconds else {}


def _inside(fields: Fields, depth: int) -> Fields:
    inner = (fields[name] for name in map(fold, AROUND) if depth > 0 and fields.get(name))
    return next(filter(None, (usage_in(each, depth - 1) for each in inner)), {})


def _own(fields: Fields) -> Fields:
    counts = next(filter(None, (_folded(fields.get(fold(name))) for name in COUNTS)), {})
    counts |= {f"cache{name}": value for name, value in _folded(counts.get("cache")).items()}
    bare = {"inputtokens": counts.get("input"), "outputtokens": counts.get("output")}
    costs = mapping(first_of(fields, "costdetails") or counts.get("cost"))
    usage = _named(bare | {"cost": costs.get("total")}) | _named(fields) | _named(counts)
    total = read_usage("cost", first_of(counts, "totaltokens", "totaltokencount", "total"))
    if not total or total > usage.get("input_tokens", 0) + usage.get("output_tokens", 0):
        for column in APART.keys() & usage.keys():
            usage[column] += sum(read_usage(column, counts.get(fold(name))) or 0 for name in APART[column])
    return usage


def _named(fields: Fields) -> Fields:
    found = {
        column: read_usage(column, fields[name], name)
        for name, column in _COLUMNS.items()
        if fields.get(name) is not None
    }
    return {column: value for column, value in found.items() if value is not None}


def _folded(value: Any) -> Fields:
    return {fold(name): each for name, each in mapping(value).items()}
