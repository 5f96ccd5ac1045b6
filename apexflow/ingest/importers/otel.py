"""OpenTelemetry: OTLP JSON (spans and log events), Tempo, Jaeger, Zipkin, Phoenix, MLflow, and lone spans."""

import base64
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from apexflow.files.json_values import unpack
from apexflow.files.names import fold
from apexflow.files.transcript import Fields, first_of, mapping, objects
from apexflow.ingest.importers import conventions, mlflow
from apexflow.ingest.importers.conventions import Event
from apexflow.ingest.importers.importer import TASK_FIELDS, Importer, LoggedRun, Rating
from apexflow.ingest.importers.spans import Span, columns_of_spans, lacks, time_of, usage_of_spans

ENVELOPES = (
    *("trace", "result", "data", "batches", "resourcespans", "scopespans", "instrumentationlibraryspans"),
    *("spans", "resourcelogs", "scopelogs", "logrecords"),
)
DEEPEST = 7
STARTS = ("starttimeunixnano", "starttime")
LOG_FIELDS = {"body", "eventname", "timeunixnano", "observedtimeunixnano", "severitynumber", "severitytext"}


def recognises(record: Fields) -> bool:
    is_otlp = {"resourcespans", "resourcelogs"} & {*map(fold, record)}
    return bool(is_otlp) or any(_spans(record, {})) or mlflow.holds_only_assessments(record)


def split(record: Fields) -> Iterator[tuple[str, Fields]]:
    if not recognises(record):
        raise ValueError("it holds no span")
    name = None
    for span in _spans(record, {}):
        yield (name := _id(first_of(span, "traceid", "context.traceid"), 32)), span
    for trace, assessment in mlflow.assessments_in(record):
        yield name or _id(trace, 32), {mlflow.ASSESSMENT: assessment}


def join(given: list[Fields]) -> LoggedRun:
    assessed, expected = mlflow.read([each[mlflow.ASSESSMENT] for each in given if mlflow.ASSESSMENT in each])
    if not (pieces := [each for each in given if mlflow.ASSESSMENT not in each]):
        return LoggedRun(expected, assessed)
    exported = [piece for piece in pieces if not _is_log(piece)]
    logs = sorted(filter(_is_log, pieces), key=lambda log: time.timestamp() if (time := _time(log)) else 0)
    pieces = [*exported, *logs]
    events: dict[str, list[Event]] = {}
    for piece in pieces:
        events.setdefault(_span_id(piece), []).extend(_events(piece))
    # A log record stands in for its span only where that was not exported.
    latest = {_span_id(piece): piece for piece in (*logs, *exported)}
    attributes = {name: _attributes(piece) for name, piece in latest.items()}
    spans = [_span(piece, attributes[name], events[name]) for name, piece in latest.items()]
    ratings: list[Rating] = []
    metadata = _values(pieces[0]["resource"])
    # What a root says comes last, and so counts.
    for span in sorted(spans, key=lambda span: span.parent not in latest):
        ratings += conventions.ratings(attributes[span.id], events[span.id])
        metadata |= attributes[span.id]
    columns = columns_of_spans(spans)
    columns |= {"output": pieces[0]["finaloutput"] or columns["output"]} | expected
    group = first_of(metadata, *conventions.CONVERSATIONS)
    return LoggedRun(columns, ratings + assessed, metadata, lacks(spans), usage_of_spans(spans), group=group)


def _spans(record: Fields, outer: Fields, depth: int = DEEPEST) -> Iterator[Fields]:
    """Each span at any depth, with folded names, and with what its envelopes say of it."""
    fields = {fold(name): value for name, value in record.items()}
    fields |= {f"context.{fold(name)}": value for name, value in mapping(fields.get("context")).items()}
    resource = mapping(fields.get("resource"))
    outer = {
        "resource": resource.get("attributes", resource) or outer.get("resource"),
        "finaloutput": fields.get("finaloutput") or outer.get("finaloutput"),
    }
    columns = {name[11:]: value for name, value in record.items() if name.startswith("attributes.")}
    has_id = first_of(fields, "spanid", "context.spanid") or ("localendpoint" in fields and "id" in fields)
    is_span = columns or any(
        name in fields for name in ("attributes", "tags", "spanattributes", "body", "kind")
    )
    if (
        has_id
        and is_span
        and not TASK_FIELDS & fields.keys()
        and first_of(fields, "traceid", "context.traceid")
    ):
        yield fields | outer | {"columns": columns}
    elif depth:
        for inner in (each for name in ENVELOPES for each in objects(fields.get(name))):
            yield from _spans(inner, outer, depth - 1)


def _span(piece: Fields, attributes: Fields, events: list[Event]) -> Span:
    kind = conventions.kind_of(attributes)
    name = str(first_of(piece, "name", "operationname", "spanname") or "")
    above = next(iter(objects(first_of(piece, "parent", "references"))), {})
    parent = first_of(piece, "parentspanid", "parentid") or first_of(above, "span_id", "spanId", "spanID")
    told = conventions.with_events(attributes, events)
    given, returned = conventions.exchange(told, events, kind)
    return Span(
        id=_span_id(piece),
        parent=_id(parent, 16) if parent else None,
        name=conventions.tool_name(attributes, name) if kind == "tool" else name,
        kind=kind,
        start=_time(piece),
        input=given,
        output=returned,
        error=_error(piece, attributes, events),
        setup=conventions.setup(told) if kind in ("model", "other") else None,
        end=first_of(piece, "endtimeunixnano", "endtime") or _end(piece),
        usage=conventions.usage(attributes),
        call_id=first_of(attributes, *conventions.CALL_IDS),
        is_cut=not returned and conventions.lost_its_reply(told),
    )


def _end(piece: Fields) -> int | None:
    """Jaeger and Zipkin give a start and a duration, in microseconds."""
    start = first_of(piece, "starttime", "timestamp")
    duration = piece.get("duration")
    return start + duration if isinstance(start, int) and isinstance(duration, int) else None


def _is_log(piece: Fields) -> bool:
    """An event may have all of its content in its attributes, and no body."""
    return not first_of(piece, *STARTS) and not LOG_FIELDS.isdisjoint(piece)


def _time(piece: Fields) -> datetime | None:
    return time_of(first_of(piece, *STARTS, "timeunixnano", "timestamp", "observedtimeunixnano"))


def _attributes(piece: Fields) -> Fields:
    given = _values(first_of(piece, "attributes", "spanattributes", "tags")) | piece["columns"]
    kind = {"openinference.span.kind": piece.get("spankind")} if "context.spanid" in piece else {}
    return {
        name: value for name, value in conventions.flattened(kind | given).items() if value not in (None, "")
    }


def _events(piece: Fields) -> Iterator[Event]:
    if _is_log(piece):
        fields = _values(piece.get("attributes")) | mapping(_value(piece.get("body")))
        yield str(piece.get("eventname") or fields.get("event.name")), fields
    for event in objects(unpack(first_of(piece, "events", "spanevents", "logs"))):
        fields = _values(first_of(event, "attributes", "fields"))
        yield str(first_of(event, "name", "event_name") or fields.get("event")), fields


def _error(piece: Fields, attributes: Fields, events: list[Event]) -> str | None:
    status = mapping(piece.get("status"))
    code = first_of(status, "code", "status_code") or first_of(piece, "statuscode", "status")
    code = code or attributes.get("otel.status_code")
    codes = (code, attributes.get("gen_ai.tool.status"))
    has_failed = any(re.fullmatch(r"(?i)2|(status_?code[_.])?error", str(each)) for each in codes)
    if not (has_failed or attributes.get("error") in (True, "true") or "error.type" in attributes):
        return None
    thrown = next((fields for name, fields in events if name == "exception"), {})
    said = (
        first_of(status, "message", "description")
        or piece.get("statusmessage")
        or thrown.get("exception.message")
    )
    return str(said or first_of(attributes, "otel.status_description", "error.type") or "failed")


def _values(attributes: Any) -> Fields:
    """From an object, or from a list of keys and values."""
    if isinstance(attributes := unpack(attributes), list):
        return {str(each["key"]): _value(each.get("value")) for each in attributes}
    return mapping(attributes)


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if (
        not isinstance(value, dict)
        or len(value) != 1
        or not (kind := fold(next(iter(value)))).endswith("value")
    ):
        return value or None if isinstance(value, dict) else value
    [inner] = value.values()
    if kind == "arrayvalue":
        return [*map(_value, inner.get("values", []))]
    return _values(inner.get("values", [])) if kind == "kvlistvalue" else inner


def _span_id(piece: Fields) -> str:
    return _id(first_of(piece, "spanid", "context.spanid", "id"), 16)


def _id(value: Any, digits: int) -> str:
    """As hex, also from the integers and the base64 that some exporters write."""
    if isinstance(value, int):
        return f"{value:0{digits}x}"
    if re.fullmatch(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==", text := str(value)):
        return base64.b64decode(text).hex()
    return text.lower().removeprefix("0x") if re.fullmatch(r"(0x)?[0-9a-fA-F]+", text) else text


IMPORTER = Importer("otel", recognises, split, join, across_files=True)
