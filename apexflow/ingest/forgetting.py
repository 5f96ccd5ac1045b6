"""Removes traces from the store, and from every place that may hold a copy of their words."""

import json
import re
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

import duckdb
import pyarrow as pa
from filelock import FileLock

from apexflow.core.errors import InputError
from apexflow.core.examples import TASK_SOURCE, Source
from apexflow.core.settings import read_settings
from apexflow.core.trace import Trace
from apexflow.core.values import Value
from apexflow.evaluation.drawing import task_id_of
from apexflow.files.cells import read_id
from apexflow.store.aside import AsideFile
from apexflow.store.chats import earlier_turns
from apexflow.store.evaluations import evaluation_parts
from apexflow.store.files import AlteredError, atomic
from apexflow.store.inbox import UNREADABLE, drain
from apexflow.store.placed import PlacedTasks
from apexflow.store.store import Store

SHORTEST_QUOTE = 12
"""A shorter text turns up elsewhere by chance."""
ID_FIELD = re.compile(r'(?i)"(?:trace|run)?[_ ]?id": ?"?([^",}]+)')
STEP_OF = re.compile(r'"from_trace": ?("(?:[^"\\\n]|\\["\\])*")')
SAID = "coalesce((messages ->> '$[*].content') || (messages ->> '$..arguments'), [])"
TEXT = f"""concat_ws(
    chr(10), id, task, actions, lesson, output, expected, tools, array_to_string(files || {SAID}, chr(10)))"""
# Our own runs on a task that was drawn from a trace repeat its words.
CHOSEN = f"""
    WITH named AS (
        SELECT id, task FROM traces WHERE id IN (SELECT unnest($ids::VARCHAR[])) OR ({{where}})
        UNION SELECT id, task FROM latest SEMI JOIN (
            SELECT serial FROM stored
            WHERE $text::VARCHAR IS NOT NULL AND contains(lower({TEXT}), lower($text))
        ) USING (serial))
    SELECT id FROM named
    UNION SELECT id FROM traces WHERE source = 'self' AND (
        task IN (SELECT task FROM named)
        OR regexp_extract(task_id, '^(.*)#[0-9]+$', 1) IN (SELECT id FROM named))
    ORDER BY id"""
ARTIFACT_TABLES = "SELECT name FROM sqlite_master WHERE name IN ('artifact', 'artifact_collection')"


class Forgotten(Value):
    traces: list[str]
    releases: list[int]
    """Those that drew on the traces. A release never changes, so it may still quote them."""
    live: int | None
    weights: list[str]
    """The models that were trained on the traces."""
    task_files: list[str]
    """Those that hold one of the traces' inputs. They are the owner's, and are left alone."""
    earlier: list[str]
    """Traces that stay, and may be earlier turns of the same chats. Only the owner can tell."""
    set_aside: int
    preview: bool


def forget(
    store: Store, ids: Sequence[str], where: str | None, text: str | None, preview: bool = False
) -> Forgotten:
    """Chooses the traces that have one of `ids`, meet the SQL condition `where`, or contain `text`."""
    if not (ids or (where or "").strip() or (text or "").strip()):
        raise InputError("Say which traces to forget: give their ids, --containing TEXT or --where SQL.")
    with store.one_run():
        drain(store)
        traces = store.traces.fetch(_choose(store, [read_id(each) or each for each in ids], where, text))
        quotes, aside = _quoting(traces, text), AsideFile(store.folder)
        rows = {row.key for row in aside if quotes(row.record)}
        if not traces and not rows:
            raise InputError(
                "No trace matches, so nothing was forgotten. Stored text is redacted, so an email address or "
                'a key will not be found. Look with: apexflow sql "FROM traces"'
            )
        trained = _trained_on(store, is_drawn := _drawn_from(traces))
        state, releases = store.state(), _releases(store, is_drawn, trained)
        live = state.serving if state.serving and state.serving.release in releases else state.live
        forgotten = Forgotten(
            traces=[trace.id for trace in traces],
            releases=releases,
            live=live.release if live else None,
            weights=sorted(trained),
            task_files=_task_files(store, traces),
            earlier=_earlier(store, traces),
            set_aside=len(rows),
            preview=preview,
        )
        if not preview:
            # The traces go last, so that the same command finishes a removal that was cut off.
            _drop_caches(store)
            store.adapters.remove_unfinished()  # A checkpoint does not say what went into it.
            store.forgotten.add(chain(*trained.values(), _examples(store, is_drawn)))
            _blank_evaluations(store, traces, quotes)
            _drop_lines(store.folder / "inbox" / UNREADABLE, quotes)
            with store.one_run("splits"):
                PlacedTasks(store.folder).forget({trace.task for trace in traces}, quotes)
            store.causes.add({}, without=set(forgotten.traces))
            store.shown.forget(traces)
            if rows:
                aside.remove(rows)
            store.traces.remove(forgotten.traces, rows)
    return forgotten


def _choose(store: Store, ids: Sequence[str], where: str | None, text: str | None) -> list[str]:
    query = CHOSEN.replace("{where}", f"{where}\n" if where else "false")
    with store.traces.opened() as connection:
        try:
            if len(connection.extract_statements(query)) > 1:
                raise InputError("Give --where one condition, such as \"timestamp < '2025-01-01'\".")
            rows = connection.execute(query, {"ids": list(ids), "text": text or None}).fetchall()
        except duckdb.Error as error:
            raise InputError(
                f"Cannot use --where: {str(error).splitlines()[0]} Nothing was forgotten."
            ) from error
    chosen = [name for (name,) in rows]
    if unknown := sorted({*ids} - {*chosen}):
        raise InputError(
            f"No trace has the id {', '.join(unknown)}, so nothing was forgotten. Check the ids."
        )
    return chosen


def _earlier(store: Store, traces: Sequence[Trace]) -> list[str]:
    with store.traces.opened() as connection:
        return sorted(earlier_turns(connection, [trace.id for trace in traces if trace.messages]))


def _quoting(traces: Sequence[Trace], text: str | None) -> Callable[[str], bool]:
    """Whether a text, which may be JSON, names one of the traces or repeats its task."""
    ids = {trace.id for trace in traces}
    starts = defaultdict[str, list[str]](list)
    for quote in (each for trace in traces for each in (trace.id, trace.task) if len(each) >= SHORTEST_QUOTE):
        for form in _spellings(quote):
            starts[form[:SHORTEST_QUOTE]].append(form)

    def quotes(other: str) -> bool:
        if ids.intersection(ID_FIELD.findall(other)):
            return True
        other = other.lower()
        if text and any(form in other for form in _spellings(text)):
            return True
        places = range(len(other))
        return any(
            other.startswith(form, at)
            for at in places
            for form in starts.get(other[at : at + SHORTEST_QUOTE], ())
        )

    return quotes


def _spellings(text: str) -> set[str]:
    escaped = (json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False))
    return {each.lower() for each in (text, *escaped)}


def _drawn_from(traces: Sequence[Trace]) -> Callable[[Source], bool]:
    """Whether a source is one of the traces, one of their steps, or a task that has one of their inputs."""
    ids = {trace.id for trace in traces}
    hashes = {trace.input_hash for trace in traces}
    drawn = {task_id_of(trace.task) for trace in traces}

    def is_drawn(source: Source) -> bool:
        if (task := source.trace.removeprefix(TASK_SOURCE)) == source.trace:
            return source.trace in ids
        return source.input_hash in hashes or task in drawn or task.rpartition("#")[0] in ids

    return is_drawn


def _releases(store: Store, is_drawn: Callable[[Source], bool], models: Container[str | None]) -> list[int]:
    """One whose file is damaged cannot be served, and must not keep anyone from being forgotten."""
    numbers = []
    for release in store.releases():
        with suppress(AlteredError):
            profile = store.profile(release.profile)
            cited = (each for part in profile.learned() for each in part.sources)
            if profile.setup.model in models or any(map(is_drawn, cited)):
                numbers.append(release.number)
    return numbers


def _examples(store: Store, is_drawn: Callable[[Source], bool]) -> Iterator[Source]:
    """Of those that are released or adopted, so that no later release repeats them."""
    keys = [
        *(each.profile for each in store.releases()),
        *(each.candidate for each in store.state().adoptions),
    ]
    for key in keys:
        with suppress(AlteredError):
            yield from filter(is_drawn, (each.source for each in store.profile(key).all_examples()))


def _trained_on(store: Store, is_drawn: Callable[[Source], bool]) -> dict[str, list[Source]]:
    """By model."""
    found = {
        weights.model: [source for each in weights.imprints for source in each.sources if is_drawn(source)]
        for weights in store.adapters
    }
    return {model: sources for model, sources in found.items() if sources}


def _task_files(store: Store, traces: Sequence[Trace]) -> list[str]:
    """Tasks that `tasks --from-traces` drew carry the hashes of their traces, and steps their ids."""
    hashes = {trace.input_hash for trace in traces}
    ids = {trace.id for trace in traces}

    def holds_one(text: str) -> bool:
        return bool(hashes.intersection(text.split('"')) or ids & set(map(json.loads, STEP_OF.findall(text))))

    names = {path.name for path in store.workspace.glob("*task*.jsonl")}
    with suppress(InputError):  # A mistake in the settings must not keep anyone from being forgotten.
        domains = read_settings(store.workspace).domain_settings.values()
        names |= {name for each in domains for name in each.files if name.endswith(".jsonl")}
    paths = {name: path for name in sorted(names) if (path := store.workspace / name).is_file()}
    return [name for name, path in paths.items() if holds_one(path.read_text("utf-8", errors="replace"))]


def _drop_caches(store: Store) -> None:
    """All of them, since a call is kept under a hash that does not tell what went into it."""
    for folder in (store.cache.folder, store.folder / "prefect" / "results"):
        if folder.exists():
            shutil.rmtree(folder)
    if (path := store.folder / "prefect" / "prefect.db").exists():
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.execute("PRAGMA secure_delete = ON")
            # A cycle's artifact shows examples of each failure mode.
            for (table,) in database.execute(ARTIFACT_TABLES).fetchall():
                database.execute(f"DELETE FROM {table} WHERE key LIKE '%-cycle'")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _blank_evaluations(store: Store, traces: Sequence[Trace], quotes: Callable[[str], bool]) -> None:
    """Scores stay. A file is rewritten only if need be, since the chain check will notice."""
    tasks = {trace.task_id for trace in traces if trace.source == "self" and trace.task_id} | {
        task_id_of(trace.task) for trace in traces
    }
    steps = tuple(f"{trace.id}#" for trace in traces)
    outputs = {trace.output for trace in traces if len(trace.output or "") >= 3 * SHORTEST_QUOTE}

    def blanked(table: pa.Table) -> pa.Table:
        rows = table.to_pylist()
        for row in rows:
            if (
                row["task_id"] in tasks
                or (row["task_id"] or "").startswith(steps)
                or row["output"] in outputs
                or quotes(f"{row['output']} {row['error']}")
            ):
                row["output"], row["error"] = None, row["error"] and "[forgotten]"
        return pa.Table.from_pylist(rows, table.schema)

    if (parts := evaluation_parts(store)).folder.exists():
        with parts.writing():
            parts.rewrite(blanked, ["task_id", "output", "error"])


def _drop_lines(path: Path, quotes: Callable[[str], bool]) -> None:
    if path.exists():
        with FileLock(path.with_name(".drain.lock")), atomic(path) as draft:
            lines = path.read_bytes().splitlines(keepends=True)
            draft.write_bytes(b"".join(line for line in lines if not quotes(line.decode(errors="replace"))))
