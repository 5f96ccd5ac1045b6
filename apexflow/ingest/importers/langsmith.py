"""LangSmith: runs as they are listed, exported or sent (a post, then a patch), and feedback on them."""

from collections.abc import Iterator
from typing import Any

from apexflow.files.json_values import unpack
from apexflow.files.transcript import Fields, first_of, mapping, objects
from apexflow.ingest.importers.importer import TASK_FIELDS, Importer, LoggedRun, Rating
from apexflow.ingest.importers.spans import Kind, Span, columns_of_spans, lacks, time_of, usage_of_spans
from apexflow.ingest.payloads import said_by
from apexflow.ingest.usage import usage_of

KINDS: dict[str, Kind] = {"llm": "model", "tool": "tool", "retriever": "tool", "embedding": "support"}
BATCHES = ("runs", "post", "patch")


def recognises(record: Fields) -> bool:
    batched = (each for name in BATCHES for each in objects(record.get(name)))
    return any(map(_is_run, (record, *batched))) or _is_feedback(record)


def split(record: Fields, trace: Any = None) -> Iterator[tuple[Any, Fields]]:
    if not recognises(record) and not trace:
        raise ValueError("it is no run and no feedback")
    record = _with_id(record)
    if "id" in record or _is_feedback(record):
        # Each part of a dotted order is a time, a Z and a run's id. The first is the root's.
        root = str(record.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
        trace = trace or record.get("trace_id") or root or first_of(record, "run_id", "parent_run_id", "id")
        yield (
            trace,
            {name: value for name, value in record.items() if name not in ("child_runs", "serialized")},
        )
    for each in (each for name in (*BATCHES, "child_runs") for each in objects(record.get(name))):
        yield from split({"parent_run_id": record.get("id")} | each, trace)


def join(pieces: list[Fields]) -> LoggedRun:
    runs: dict[Any, Fields] = {}
    for piece in (each for each in pieces if not _is_feedback(each)):
        runs.setdefault(piece["id"], {}).update({k: v for k, v in piece.items() if v not in (None, "")})
    feedback = sorted(filter(_is_feedback, pieces), key=lambda each: str(each.get("created_at") or ""))
    spans = [*map(_span, sorted(runs.values(), key=lambda run: str(run.get("dotted_order"))))]
    root = next((run for run in runs.values() if run.get("parent_run_id") not in runs), {})
    of_steps = [each for each in feedback if each.get("trace_id") not in (None, "", each["run_id"])]
    of_trace = [each for each in feedback if each.get("trace_id") in (None, "", each["run_id"])]
    ratings = [_summed(name, stats) for name, stats in mapping(root.get("feedback_stats")).items()]
    ratings += _ratings(of_trace)
    rated = {each.name for each in ratings if each.value is not None}
    ratings += (each for each in _ratings(of_steps) if each.name not in rated)
    corrections = [each["correction"] for each in (*of_steps, *of_trace) if each.get("correction")]
    expected = said_by(corrections[-1], "assistant") if corrections else None
    columns = columns_of_spans(spans) | {"expected": expected}
    # A run's own `session_id` is its project's.
    about = mapping(mapping(root.get("extra")).get("metadata"))
    group = first_of(about, "thread_id", "conversation_id", "session_id")
    return LoggedRun(columns, ratings, root | about, lacks(spans), usage_of_spans(spans), group=group)


def _with_id(record: Fields) -> Fields:
    """The command-line tool calls a run's id `run_id`."""
    if "id" in record or "run_type" not in record or TASK_FIELDS & record.keys() or _is_feedback(record):
        return record
    return {"id" if name == "run_id" else name: value for name, value in record.items()}


def _is_run(record: Fields) -> bool:
    return "id" in _with_id(record) and ("dotted_order" in record or {"run_type", "inputs"} <= record.keys())


def _is_feedback(record: Fields) -> bool:
    return {"run_id", "key"} <= record.keys() and bool({"score", "value", "correction"} & record.keys())


def _span(run: Fields) -> Span:
    kind = KINDS.get(str(run.get("run_type")).lower(), "other")
    given = unpack(run.get("inputs"))
    if kind == "tool" and isinstance(given, dict) and given.keys() == {"input"}:
        given = unpack(given["input"])
    # An error holds a whole traceback, after a first line that says what it was.
    error = (
        str(run["error"]).strip().partition("\n")[0].partition("Traceback (")[0] or "failed"
        if "error" in run
        else None
    )
    name, start = str(run.get("name") or ""), time_of(run.get("start_time"))
    parent = run.get("parent_run_id")
    setup = mapping(run.get("extra")).get("invocation_params")
    about = mapping(mapping(run.get("extra")).get("metadata"))
    usage = usage_of(run | {"model": about.get("ls_model_name"), "outputs": None})
    return Span(
        run["id"],
        parent,
        name,
        kind,
        start,
        given,
        run.get("outputs"),
        error,
        setup,
        run.get("end_time"),
        usage,
    )


def _ratings(feedback: list[Fields]) -> list[Rating]:
    return [
        Rating(str(each["key"]), first_of(each, "score", "value"), each.get("comment"))
        for each in feedback
        if first_of(each, "score", "value", "comment") is not None or not each.get("correction")
    ]


def _summed(name: str, stats: Any) -> Rating:
    stats = mapping(stats)
    counts = mapping(stats.get("values"))
    comments = filter(None, stats.get("comments") or ())
    value = max(counts, key=counts.__getitem__, default=None) if stats.get("avg") is None else stats["avg"]
    return Rating(name, value, "\n".join(comments))


IMPORTER = Importer("langsmith", recognises, split, join, across_files=True)
