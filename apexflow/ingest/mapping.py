"""Which field of a logged record feeds which column of a trace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, islice
from typing import Any

from apexflow.core.errors import InputError
from apexflow.files.names import fold
from apexflow.files.rows import Row, pick
from apexflow.ingest.importers import mlflow
from apexflow.ingest.importers.importer import LoggedRun
from apexflow.ingest.payloads import SYSTEM_FIELDS, chat_in, request_in
from apexflow.ingest.usage import AROUND, COUNTS, NAMES, usage_in

USUAL_FIELDS = {
    "id": ("trace_id", "run_id"),
    "task": ("input", "prompt", "question", "query", "request", "instruction", "user_input", "user_message"),
    "messages": ("conversations", "traj"),
    "system_prompt": ("system_instruction",),
    "tools": ("functions", "tool_definitions"),
    "timestamp": ("created_at", "start_time", "started_at", "datetime", "datetime_utc", "date", "ts", "time"),
    "actions": ("steps", "turn_history"),
    "output": ("response", "completion", "reply", "prediction", "answer"),
    "outcome": ("reward", "score", "success", "is_success", "passed", "correct"),
    "lesson": ("reflection",),
    "expected": ("expected_output", "reference", "ground_truth", "target"),
    "files": (),
    "source": (),
    "task_id": (),
    "domain": (),
    "release": (),
    "group": (),
    **NAMES,
}
"""The columns. With no --map, each is fed by the field of its own name, or else by the first of these."""
SETUP = ("system_prompt", "tools", "group", *NAMES)
"""A wrapper around many runs may have these too, so they are no sign of a record."""
NEVER_GUESSED = ("task", "outcome")
"""A wrong choice between two fields for one of these would spoil all that is learned."""
REPLIES = ("response", "choices")
"""Beside a chat that was sent to a model, these hold what it answered."""
REQUESTS = ("contents", "inputText", "body", "params")
"""A record with one of these and no task may itself be a request to a model."""
USUAL_SCORES = (
    *("outcome", "reward", "success", "correctness", "correct", "passed", "accuracy"),
    *("user_feedback", "user_score", "thumbs_up", "thumbs"),
)
"""Higher is better for these. For a score such as toxicity it is not, so any other must be named."""
REASONS = ("reason", "reasoning", "explanation", "feedback", "comment", "details", "info")
"""After the name of the outcome's field, as in `score_reason`, these say how the run came by it."""
RELEASE_ATTRIBUTE = "apexflow.release"
FIELDS_SHOWN = 40
_ABSENT = object()
_COUNTED = {*map(fold, (*COUNTS, *AROUND))}


class FieldMap:
    """The user's --map, completed by the usual names. It remembers the fields that it has found."""

    def __init__(self, mapping: Mapping[str, str], outcome: str | None = None) -> None:
        """`outcome` names the field for that column in the records that have it. --map comes before it."""
        self.given = {_column(name): field.strip() for name, field in mapping.items()}
        self.outcome = None if "outcome" in self.given else outcome
        own = (
            name for column, usual in USUAL_FIELDS.items() if column not in SETUP for name in (column, *usual)
        )
        self.hoped_for = [*own, *self.given.values(), outcome or ""]
        self.scores: dict[str, None] = {}
        """The names of the scores that imported runs have had."""
        self._found: dict[str, dict[str, None]] = defaultdict(dict)
        self._names: tuple[str, ...] | None = None
        self._fields: dict[str, str] = {}
        self._counted: list[str] = []

    def fields(self, row: Row) -> dict[str, str]:
        """The field to look in for each column. Records of one file may differ in the fields they have."""
        if (names := tuple(row.fields)) != self._names:
            self._names, self._fields = names, self._choose(row)
            self._counted = [name for name in names if fold(name) in _COUNTED]
        return self._fields

    def values(self, row: Row) -> dict[str, Any]:
        values = {}
        for column, field in self.fields(row).items():
            if (value := pick(row.fields, field, _ABSENT)) is not _ABSENT:
                values[column] = value
                self._found[column][field] = None
        for column, field, value in chain(self._request(row), self._usage(row)):
            values[column], self._found[column][field] = value, None
        if not values.get("output") and "output" not in self.given:
            for field in REPLIES:
                # A question's `choices` are no reply, and hold no message.
                reply = row.fields.get(field)
                is_free = reply and field not in self.given.values()
                if is_free and (chat_in(reply) or (field == "response" and "messages" in values)):
                    values["output"], self._found["output"][field] = reply, None
        if row.fields.get("assessments") and "outcome" not in values:  # MLflow's table of traces
            ratings, expected = mlflow.read([each for _, each in mlflow.assessments_in(row.fields)])
            return self.imported(LoggedRun(expected, ratings), "assessments")[0] | values
        if "outcome" in values and "lesson" not in values and "lesson" not in self.given:
            for field, reason in islice(self._reasons(row), 1):
                values["lesson"], self._found["lesson"][field] = reason, None
        return values

    def imported(self, run: LoggedRun, format: str) -> tuple[dict[str, Any], dict[str, str]]:
        """The value and the field for each column. A field is a score's name, or a path in the metadata."""
        scores = {rating.name: rating.value for rating in run.ratings if rating.value is not None}
        self.scores |= dict.fromkeys(scores)
        named = {"metadata": run.metadata, "scores": scores} | run.metadata | scores
        known = [name for name in (self.outcome, *USUAL_SCORES) if name and pick(named, name) is not None]
        fields = {"release": RELEASE_ATTRIBUTE} | ({"outcome": known[0]} if known else {}) | self.given
        values = {name: value for name, value in run.columns.items() if value} | run.usage
        values = {name: value for name, value in values.items() if name not in self.given}
        labels: dict[str, str] = {}
        for column, field in fields.items():
            if field and (value := pick(named, field)) is not None:
                values[column], labels[column] = value, field
        chosen = fold(labels.get("outcome", "").removeprefix("scores."))
        comments = [each.comment for each in run.ratings if each.comment and fold(each.name) == chosen]
        if comments and "lesson" not in self.given:
            values["lesson"], labels["lesson"] = (comments[-1], f"the comment on {labels['outcome']}")
        for column, label in (dict.fromkeys(values, format) | labels).items():
            self._found[column][label] = None
        return values, labels

    def found(self) -> dict[str, str]:
        return {column: ", ".join(self._found[column]) for column in USUAL_FIELDS if column in self._found}

    def check_all_found(self, example: Row) -> None:
        for column, field in self.given.items():
            if field and column not in self._found:
                raise InputError(
                    f"--map {column}={field}: no record has the field {field!r}. "
                    f"Choose from those in {example.where}: {list_fields(example)}."
                )

    def _request(self, row: Row) -> Iterator[tuple[str, str, Any]]:
        if self.fields(row).keys().isdisjoint(("task", "messages")):
            for field in (each for each in REQUESTS if each in row.fields):
                request = {name: row.fields[name] for name in (field, *SYSTEM_FIELDS) if name in row.fields}
                if request_in(request):
                    yield "task", field, request

    def _usage(self, row: Row) -> Iterator[tuple[str, str, Any]]:
        """From a `usage` object or a model's response, for the columns that have no field of their own."""
        for field in (each for each in self._counted if _is_nested(row.fields[each])):
            for column, value in usage_in({field: row.fields[field]}).items():
                if column not in self.given and column not in self.fields(row):
                    yield column, field, value

    def _reasons(self, row: Row) -> Iterator[tuple[str, Any]]:
        """The fields that explain the outcome, in the record or one level down."""
        taken = self.fields(row)
        names = _reason_names(taken["outcome"])
        nested = ((f"{name}.", value) for name, value in row.fields.items() if isinstance(value, dict))
        for prefix, fields in (("", row.fields), *nested):
            for name, value in fields.items():
                if value and fold(str(name)) in names and f"{prefix}{name}" not in taken.values():
                    yield f"{prefix}{name}", value

    def _choose(self, row: Row) -> dict[str, str]:
        taken = set(map(fold, self.given.values()))
        free = {fold(name): name for name in row.fields if fold(name) not in taken}
        chosen = {column: field for column, field in self.given.items() if field}
        if self.outcome and fold(self.outcome.partition(".")[0]) in free:
            chosen["outcome"] = self.outcome
        told_by_chat = ("task", "actions", "output") if "messages" in chosen else ()
        for column, usual in USUAL_FIELDS.items():
            names = [free[name] for name in map(fold, (column, *usual)) if name in free]
            if not names or column in self.given or column in chosen or column in told_by_chat:
                continue
            if len(names) > 1 and column in NEVER_GUESSED and fold(column) not in free:
                raise InputError(
                    f"{row.where}: the {column} could be in {' or '.join(map(repr, names))}. "
                    f"Choose one, as in --map {column}={names[0]}."
                )
            chosen[column] = names[0]
        # Beside anything but a chat, a field of this name may well say which program wrote the log.
        if "messages" in chosen and "system" in free and "system_prompt" not in self.given:
            chosen.setdefault("system_prompt", free["system"])
        return chosen


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list) or (isinstance(value, str) and value.startswith("{"))


def list_fields(row: Row) -> str:
    """The record's fields and those one level down, as --map takes them."""
    nested = (
        f"{name}.{key}" for name, value in row.fields.items() if isinstance(value, dict) for key in value
    )
    names: Iterable[str] = chain(row.fields, nested)
    return ", ".join(f"{name:.60}" for name in islice(names, FIELDS_SHOWN))


@cache
def _reason_names(outcome: str) -> frozenset[str]:
    return frozenset(fold(outcome.rpartition(".")[2] + end) for end in REASONS) | {fold("failure_reason")}


def _column(name: str) -> str:
    for column in USUAL_FIELDS:
        if fold(column) == fold(name):
            return column
    raise InputError(
        f"--map {name}=...: a trace has no column {name!r}. Choose from: {', '.join(USUAL_FIELDS)}."
    )
