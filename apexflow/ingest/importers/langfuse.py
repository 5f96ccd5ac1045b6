"""Langfuse: traces, observations and scores, from its download button, its API, or a batch export."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

from apexflow.files.json_values import unpack
from apexflow.files.names import fold
from apexflow.files.transcript import Fields, first_of, mapping, objects
from apexflow.ingest.importers import conventions
from apexflow.ingest.importers.importer import TASK_FIELDS, Importer, LoggedRun, OddScoreError, Rating
from apexflow.ingest.importers.spans import Kind, Span, columns_of_spans, lacks, time_of, usage_of_spans
from apexflow.ingest.usage import usage_of

KINDS: dict[str, Kind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    "RETRIEVER": "tool",
    "EMBEDDING": "support",
    "GUARDRAIL": "support",
    "EVALUATOR": "evaluator",
}
TYPES = (*KINDS, "SPAN", "EVENT", "AGENT", "CHAIN")


def recognises(record: Fields) -> bool:
    return bool(_sort(_folded(record)))


def split(record: Fields) -> Iterator[tuple[Any, tuple[str, Fields]]]:
    fields = _folded(record)
    if not (sort := _sort(fields)):
        raise ValueError("it is no trace, observation or score")
    if sort in ("observation", "score"):
        yield (fields["traceid"] or "no trace" if sort == "observation" else _scored(fields)), (sort, fields)
        return
    trace = _folded(fields["trace"]) if sort == "download" else fields
    lists = {"observation": "observations", "score": "scores"}
    name = trace.get("id") or _folded(fields["observations"][0])["traceid"]
    yield (name, ("trace", {key: value for key, value in trace.items() if key not in lists.values()}))
    for holder in (trace, fields) if sort == "download" else (trace,):
        for inner, key in lists.items():
            yield from ((name, (inner, _folded(each))) for each in objects(unpack(holder.get(key))))
        yield from ((name, ("score", _folded(each))) for each in objects(holder.get("corrections")))


def join(pieces: list[tuple[str, Fields]]) -> LoggedRun:
    trace, observations, scores = (
        [fields for sort, fields in pieces if sort == wanted] for wanted in ("trace", "observation", "score")
    )
    top = trace[-1] if trace else {}
    spans = [*map(_span, observations)]
    # The trace's own input and output come before those of any observation, unless there are none.
    whole = Span(
        "", None, "trace", "other", time_of(top.get("timestamp")), top.get("input"), top.get("output")
    )
    first = min((span.start for span in (whole, *spans) if span.start), default=None)
    # A trace takes over the input of its root, and so may have that of a lone embedding.
    is_borrowed = any(
        span.kind in ("support", "evaluator") and not span.parent and span.input == whole.input
        for span in spans
    )
    columns = columns_of_spans(spans if is_borrowed else [replace(whole, start=first), *spans])
    scores = [*{score.get("id") or at: score for at, score in enumerate(scores)}.values()]
    corrected = [
        first_of(each, "longstringvalue", "stringvalue", "value") for each in scores if _corrects(each)
    ]
    # A score of the whole trace comes last, and so counts before one of a single step.
    rated = sorted((each for each in scores if not _corrects(each)), key=_precedence)
    metadata = top | mapping(top.get("metadata") or next(iter(observations), {}).get("metadata"))
    ratings = [*_columns_of_scores(top), *map(_rating, rated)]
    columns["expected"] = corrected[-1] if corrected else None
    usage = usage_of(top) | usage_of_spans(spans)
    group = next(filter(None, (each.get("sessionid") for each in (top, *observations))), None)
    return LoggedRun(columns, ratings, metadata, lacks(spans), usage, group=group)


def _scored(score: Fields) -> Any:
    """The id of the score's trace."""
    subject = _folded(mapping(score.get("subject")))
    kind = str(subject.get("kind")).lower()
    if name := score.get("traceid") or subject.get("id" if kind == "trace" else "traceid"):
        return name
    if kind in ("session", "experiment") or first_of(score, "sessionid", "datasetrunid"):
        raise OddScoreError(
            "this scores a session or an experiment, and so is the outcome of no single trace."
        )
    raise OddScoreError("this score does not say which trace it is of. Export it again, with its `subject`.")


def _folded(record: Any) -> Fields:
    return {fold(name): value for name, value in (record or {}).items()}


def _sort(fields: Fields) -> str | None:
    if isinstance(fields.get("observations"), list) and isinstance(fields.get("trace"), dict):
        return "download"
    if "traceid" in fields and "starttime" in fields and fields.get("type") in TYPES:
        return "observation"
    is_placed = {"traceid", "sessionid", "datasetrunid", "projectid"} & fields.keys()
    is_about = {"kind", "id"} <= mapping(fields.get("subject")).keys() and not TASK_FIELDS & fields.keys()
    if ("name" in fields and "datatype" in fields and is_placed) or (is_about and "value" in fields):
        return "score"
    is_trace = {"bookmarked", "htmlpath"} & fields.keys() or {"observations", "scores"} <= fields.keys()
    is_exported = {"projectid", "sessionid", "public"} <= fields.keys()
    return "trace" if (is_trace or is_exported) and {"id", "timestamp"} <= fields.keys() else None


def _span(fields: Fields) -> Span:
    attributes = conventions.flattened(mapping(mapping(fields.get("metadata")).get("attributes")))
    is_tool = conventions.kind_of(attributes) == "tool"
    kind = KINDS.get(fields.get("type", ""), "tool" if is_tool else "other")
    name = str(fields.get("name") or "")
    given = fields.get("input")
    returned = fields.get("output")
    if kind == "tool":
        name, (told, answered) = (
            conventions.tool_name(attributes, name),
            conventions.exchange(attributes, (), kind),
        )
        given = given or told
        returned = (answered or returned) if returned in (None, "", "{}") else returned
    error = str(fields.get("statusmessage") or "failed") if fields.get("level") == "ERROR" else None
    start = time_of(fields.get("starttime"))
    parent = fields.get("parentobservationid") or None
    setup = conventions.setup(attributes)
    end, usage = fields.get("endtime"), usage_of(fields | {"output": None})
    given, returned = given or None, returned or None
    span = Span(str(fields["id"]), parent, name, kind, start, given, returned, error, setup, end, usage)
    return replace(span, call_id=first_of(attributes, *conventions.CALL_IDS))


def _corrects(score: Fields) -> bool:
    return score.get("datatype") == "CORRECTION"


def _precedence(score: Fields) -> tuple[bool, str]:
    is_of_step = score.get("observationid") or mapping(score.get("subject")).get("kind") == "observation"
    return not is_of_step, str(score.get("timestamp"))


def _rating(score: Fields) -> Rating:
    names = ("stringvalue", "value") if score.get("datatype") == "CATEGORICAL" else ("value", "stringvalue")
    return Rating(str(score.get("name") or ""), first_of(score, *names), score.get("comment"))


def _columns_of_scores(trace: Fields) -> Iterator[Rating]:
    """The table's export has a column for each score, which holds a list of its values."""
    for name, cell in trace.items():
        if name not in ("input", "output", "tags") and isinstance(values := unpack(cell), list) and values:
            if all(isinstance(value, int | float) for value in values):
                yield Rating(name, fmean(values))
            elif all(isinstance(value, str) for value in values):
                yield Rating(name, values[-1])


IMPORTER = Importer("langfuse", recognises, split, join, across_files=True)
