"""The command `ingest`: logs that change, rows that are bad, and scores on other scales."""

import pytest

from apexflow.store.inbox import append
from tests.slots.scripted import trace

RUN = {"id": "r", "task": "a", "output": "b"}


def counts(report):
    return report["added"], report["updated"], report["already_held"]


@pytest.mark.parametrize("later", [RUN | {"score": 0}, {"Run ID": "r", "score": 0}])
def test_a_later_score_updates_its_trace_and_an_old_file_does_not_undo_it(take, held, later):
    take([RUN])
    assert counts(take([later])) == (0, 1, 0)
    assert counts(take([RUN])) == (0, 0, 1)
    assert take([later])["updated"] == 0
    assert held("id, outcome, inferred_outcome") == [["r", 0, None]]


def test_a_score_may_come_in_the_same_file_and_outlasts_a_new_map(take, held):
    log = [{"id": "r", "score": 1}, RUN | {"team": "bags"}]
    take(log)
    take(log[1:], "--map", "domain=team")
    assert held("domain, outcome") == [["bags", 1]]


def test_scores_typed_into_a_sheet_later_make_no_second_traces(take, held):
    take("task,score\na,\na,\nb,\n")
    assert counts(take("task,score\na,1\na,\nb,0\nc,1\n")) == (1, 2, 1)
    assert held("task, outcome") == [["a", 1], ["a", None], ["b", 0], ["c", 1]]


def test_a_run_with_no_id_never_overwrites_the_score_of_another(take, held):
    take("task,score\na,1\n")
    take("task,score\na,0\n")
    assert held("outcome") == [[0], [1]]


def test_a_corrected_map_replaces_what_was_read_and_can_be_changed_back(take, held):
    log = "name,title,body,cost\nx,Hi,Help me,1\ny,Yo,Fix it,0\n"
    wrong, right = (
        ["--map", "task=title", "--map", "outcome=cost"],
        ["--map", "task=body", "--map", "id=name"],
    )
    take(log, *wrong)
    assert counts(take(log, *right)) == (0, 2, 0)
    assert held("id, task, outcome") == [["x", "Help me", None], ["y", "Fix it", None]]
    take(log, *wrong)
    assert held("task, outcome") == [["Hi", 1], ["Yo", 0]]


def test_bad_rows_are_reported_and_kept_once_redacted_with_their_reasons(store, run, held):
    text = "task,outcome\na,1\nmail ann@example.com,maybe\n,0\nb,0,extra\nTotal,2\n"
    (store.workspace / "log.csv").write_text(text)
    said = run("ingest", "log.csv")
    assert said.status == 0 and "Warning: 4 rows could not be read" in said.out
    assert "4 of the rows could not be read" in run("ingest", "log.csv", "--json").err
    assert held("task") == [["a"]]
    aside = run("sql", "FROM set_aside", "--json").json
    assert [row["place"] for row in aside] == [f"log.csv, line {n}" for n in (3, 4, 5, 6)]
    for row, cause in zip(aside, ["not an outcome", "holds no request", "has 3", "totals"], strict=True):
        assert cause in row["reason"]
    assert "mail [email]" in aside[0]["record"]


def test_half_a_line_at_the_end_of_a_growing_file_spoils_nothing(store, run):
    (path := store.workspace / "log.jsonl").write_text('{"task": "a"}\n{"task": "b')
    assert run("ingest", path, "--json").json["set_aside"] == 1
    path.write_text('{"task": "a"}\n{"task": "b"}\n')
    assert counts(run("ingest", path, "--json").json) == (1, 0, 1)


def test_one_file_with_no_usable_row_stops_all(store, run):
    (store.workspace / "a.csv").write_text("task\na\n")
    (store.workspace / "b.csv").write_text("words\nb\n")
    said = run("ingest", "*.csv")
    assert said.status == 1 and "b.csv, line 2" in said.err
    assert not store.folder.exists()


def test_a_preview_shows_the_mapping_and_stores_nothing(store, run):
    (store.workspace / "a.csv").write_text("Question,Passed\nMail ann@example.com,yes\n,no\n")
    said = run("ingest", "a.csv", "--preview").out
    assert all(part in said for part in ("task ← Question", "task: Mail [email]", "1 to add", "line 3"))
    assert not store.folder.exists()


@pytest.mark.parametrize(
    ("options", "outcomes"),
    [
        (["--scale", "1..5"], [0, 0.75, 1]),
        (["--scale", "5..1"], [1, 0.25, 0]),
        (["--scale", "1..5", "--pass-at", "5"], [0, 0, 1]),
    ],
)
def test_scores_are_read_on_their_scale(take, held, options, outcomes):
    take("task,score\na,1\nb,4\nc,5\n", *options)
    assert [outcome for _, outcome in held("task, outcome")] == outcomes


def test_the_settings_name_the_outcome_and_their_scale_is_for_it_alone(store, take, held):
    (store.workspace / "apexflow.toml").write_text('[traces]\noutcome = "review.stars"\nscale = [1, 5]\n')
    take([{"task": "a", "review": {"stars": 2}, "score": 1}, {"task": "b", "score": 1}])
    assert held("task, outcome") == [["a", 0.25], ["b", 1]]


@pytest.mark.parametrize(
    "options", [["--scale", "5"], ["--scale", "a..b"], ["--scale", "1..1"], ["--pass-at", "3"]]
)
def test_a_bad_scale_is_named(run, options):
    said = run("ingest", "a.csv", *options)
    assert said.status == 1 and "--scale" in said.err


def test_with_no_path_the_inbox_is_taken_in(store, run, held):
    append(store.folder / "inbox", trace("live"))
    assert run("ingest", "--json").json["from_inbox"] == 1
    assert held("id") == [["live"]]


@pytest.mark.parametrize("row", ["b,sword,1,extra", "b, and c,sword,1", "b,sword", "sword,1"])
def test_a_ragged_row_is_set_aside_without_its_password(store, take, row):
    take(f"task,password,outcome\na,marlin,1\n{row}\n")
    [record] = store.sql("FROM set_aside")["record"]
    assert 'sword"' not in record.replace("password", "") and '"password": "[secret]"' in record


@pytest.mark.parametrize(("name", "cell"), [("team", "bags"), ("date", "2025-03-01"), ("id", "r{}")])
def test_a_note_typed_into_a_sheet_neither_repeats_a_run_nor_brings_one_back(take, run, held, name, cell):
    def sheet(header="", note=""):
        rows = [f"{cell.format(n)},{task},1{note}" for n, task in enumerate(["Hi", "Hi", "Zebediah"])]
        return "\n".join([f"{name},task,score{header}", *rows])

    take(sheet())
    run("forget", "--containing", "Zebediah")
    for note in (",seen", ",seen twice"):
        report = take(sheet(",note", note))
        assert (*counts(report), report["forgotten"]) == (0, 0, 2, 1)
    assert held("task") == [["Hi"], ["Hi"]]


def test_a_forgotten_id_stays_out_when_its_record_is_edited(take, run, held):
    take([RUN])
    run("forget", "r")
    assert take([RUN | {"output": "c"}])["forgotten"] == 1
    assert held("id") == []


@pytest.mark.parametrize(
    "first", [[RUN | {"team": "a", "score": 1}], [RUN | {"team": "a"}, {"id": "r", "score": 1}]]
)
def test_the_first_file_does_not_undo_a_late_score_however_it_is_mapped(take, held, first):
    take(first)
    take("id,score\nr,0\n")
    take(first)
    assert held("outcome") == [[0]]
    take(first, "--map", "domain=team")
    assert held("domain, outcome") == [["a", 0]]
    take("id,score\nr,1\n")
    assert held("outcome") == [[1]]


def test_late_records_of_one_run_add_up(take, held):
    take([RUN, {"id": "r", "score": 0}, {"id": "r", "lesson": "Ask."}])
    assert held("outcome, lesson") == [[0, "Ask."]]


def test_ids_that_are_redacted_stay_apart(take, run, held):
    take("id,task\nann@example.com,a\nbob@example.com,b\n")
    take("id,score\nbob@example.com,0\n")
    assert held("task, outcome, id[:8]") == [["a", None, "[email]-"], ["b", 0, "[email]-"]]
    run("forget", "ann@example.com")
    assert held("task") == [["b"]]


def chat(*said, **fields):
    turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    return {"id": "c", "messages": turns} | fields


def test_a_chat_that_grew_replaces_its_trace_and_keeps_its_score(take, held):
    take([chat("a", "b", score=0, time="2025-03-01")])
    assert counts(take([chat(*"abcd", time="2025-03-02"), chat(*"abcdef")])) == (0, 1, 1)
    for old in (chat("a"), chat("a", "b", score=0, time="2025-03-01"), chat(*"abcd")):
        assert counts(take([old])) == (0, 0, 1)
    assert held("id, output, outcome") == [["c", "f", 0]]


def test_a_chat_that_is_logged_at_every_turn_is_one_trace(take, held):
    log = [chat("a"), chat("a", "b", score=0), chat(*"abcd")]
    assert (take(log)["added"], take(log)["added"]) == (1, 0)
    assert held("id, output, outcome") == [["c", "d", 0]]


def test_trials_that_share_an_id_and_a_task_stay_apart(take, held):
    take([chat("a", "b", score=1), chat("a", "bc", score=1), chat("a", score=0)])
    assert counts(take([chat("a", "bc", "d", "e")])) == (0, 1, 0)
    assert held("output") == [["b"], ["e"], [None]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"task,password\na,x\ncaf\xe9,marlin\nb,x\n", "not UTF-8"),
        ("a.csv", b'task,password\na,x\n"so"me,marlin\nb,x\n', "Close each quoted cell"),
        ("a.csv", b'task,password\na,x\n"open,marlin\nb,x\n', "Close each quoted cell"),
        ("a.csv", b'task,password\na,x\n"open,marlin\n"b",x\n', "Close each quoted cell"),
        ("a.jsonl", b'{"task": "a"}\n{"task": "caf\xe9"}\n{"task": "b"}', "not UTF-8"),
        ("a.json", b'[{"task": "a"}, {"task": "caf\xe9"}, {"task": "b"}]', "not UTF-8"),
    ],
)
def test_a_bad_byte_or_quote_spoils_only_its_row(store, run, held, name, content, cause):
    (store.workspace / name).write_bytes(content)
    assert run("ingest", name).status == 0
    assert held("task") == [["a"], ["b"]]
    [row] = run("sql", "FROM set_aside", "--json").json
    assert cause in row["reason"] and "marlin" not in row["record"]


@pytest.mark.parametrize("stray", ['{"model": "small", "retries": 3}', "{ // A comment\n}"])
def test_a_stray_file_in_a_folder_is_named_and_stops_nothing(store, run, held, stray):
    (logs := store.workspace / "logs").mkdir()
    (logs / "config.json").write_text(stray)
    assert run("ingest", "logs").status == 1
    for name in ("a", "z"):
        (logs / f"{name}.csv").write_text(f"task,outcome\n{name},1\n{name},maybe\n")
    said = run("ingest", "logs")
    assert said.status == 0 and "1 file could not be read" in said.out and "config.json" in said.out
    assert held("task") == [["a"], ["z"]]
    assert [*store.sql("FROM set_aside")["place"]] == ["a.csv, line 3", "z.csv, line 3"]
