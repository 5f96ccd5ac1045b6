import json

import pytest

from apexflow.core.errors import InputError
from apexflow.core.settings.agent import DomainSettings
from apexflow.core.task import Task
from apexflow.evaluation.contracts import given_contract, infer_contract
from apexflow.evaluation.domain import Domain, retire, units
from apexflow.evaluation.scorers.scorer import SCORERS
from apexflow.evaluation.splits import split_domains
from tests.world import make_tasks, read_domain, write_jsonl


def tasks(count, start=0, **fields):
    return [Task(id=str(n), input=f"question {n}", **fields) for n in range(start, start + count)]


def split(**files):
    named = {
        d: [[t.model_copy(update={"domain": d}) for t in part] for part in own] for d, own in files.items()
    }
    return [list(each.tasks.values()) for each in split_domains(named, None).values()]


def split_tasks(tasks):
    return split(d=[tasks])[0]


def answering(*answers):
    return [Task(id=str(n), input=str(n), expected=answer) for n, answer in enumerate(answers)]


def test_splits_have_their_shares_and_more_tasks_move_none():
    few, many = split_tasks(tasks(200)), split_tasks(tasks(3000))
    assert [len(part) / 3000 for part in many] == pytest.approx([0.3, 0.2, 0.5], abs=0.03)
    assert all(before == after[: len(before)] for before, after in zip(few, many, strict=True))


def test_a_group_stays_in_one_split_and_counts_once():
    grouped = tasks(30, group="customer 7")
    assert sorted(map(len, split_tasks(grouped))) == [0, 0, 30]
    assert sorted(map(len, units([*grouped, *tasks(2, 30)], seed=1))) == [1, 1, 5]


def test_retired_exam_tasks_join_validation():
    used, fresh = tasks(2)
    retired = retire(Domain("d", SCORERS["exact"], [], [], [used, fresh]), {used.unit})
    assert (retired.validation, retired.exam) == ([used], [fresh])


@pytest.mark.parametrize(
    ("other", "shared_part"),
    [({"input": " QUESTION  0"}, "input"), ({"group": "g"}, "group"), ({"id": "0"}, "id")],
)
def test_splits_that_share_anything_are_refused(other, shared_part):
    train, exam = tasks(1, group="g"), [Task(**{"id": "1", "input": "another", **other})]
    with pytest.raises(InputError, match=f"share their {shared_part}"):
        split(d=[train, [], exam])


def test_domains_may_share_an_id_but_not_an_input_across_splits():
    split(a=[tasks(1), [], []], b=[[], [], [Task(id="0", input="another")]])
    with pytest.raises(InputError, match="overlap"):
        split(a=[tasks(1), [], []], b=[[], [], tasks(1)])


def test_three_files_are_the_splits_as_given(tmp_path):
    for name, start in (("a", 0), ("b", 10), ("c", 20)):
        write_jsonl(tmp_path / f"{name}.jsonl", make_tasks(10, start=start))
    domain = read_domain(tmp_path, "d", DomainSettings(train="a.jsonl", validation="b.jsonl", exam="c.jsonl"))
    assert {task.id for task in domain.validation} == {f"main-{n}" for n in range(10, 20)}


@pytest.mark.parametrize(
    ("count", "keys", "message"),
    [(12, {}, "too few tasks"), (60, {"scorer": "fuzzy"}, "Unknown scorer 'fuzzy'.*tool_call")],
)
def test_a_domain_that_could_prove_nothing_is_refused(tmp_path, count, keys, message):
    write_jsonl(tmp_path / "tasks.jsonl", make_tasks(count))
    with pytest.raises(InputError, match=message):
        read_domain(tmp_path, "d", DomainSettings(**keys))


def test_a_contract_is_inferred_from_training_answers_alone(tmp_path):
    for name, start, answer in (("a", 0, "seen"), ("b", 10, "sealed"), ("c", 20, "sealed")):
        rows = [row | {"expected": answer} for row in make_tasks(10, start=start)]
        write_jsonl(tmp_path / f"{name}.jsonl", rows)
    domain = read_domain(tmp_path, "d", DomainSettings(tasks=["a.jsonl", "b.jsonl", "c.jsonl"]))
    assert domain.contract.choices == ("seen",)


@pytest.mark.parametrize(
    ("answers", "keeps", "breaks"),
    [
        (["yes", "no"] * 5, " Yes", "maybe"),
        ([n * 1.5 for n in range(10)], "-99.5", "ten"),
        ([{"a": 1}, {"a": 2, "b": "x"}], '{"a": 5}', '{"b": "x"}'),
    ],
)
def test_labels_numbers_and_objects_give_a_contract(answers, keeps, breaks):
    contract = infer_contract(answering(*answers))
    assert contract.breach(keeps) is None
    assert contract.breach(breaks).startswith("The answer")


@pytest.mark.parametrize("answers", [["one", "two", "three"], [None, None], ["{a", "{b"]])
def test_free_answers_give_no_contract(answers):
    assert infer_contract(answering(*answers)) is None


def test_a_given_contract_is_read_from_its_file(tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps({"type": "array"}))
    assert given_contract(tmp_path, "d", DomainSettings(schema="schema.json")).breach("{}")
    assert given_contract(tmp_path, "d", DomainSettings(choices=[1, 2])).choices == ("1", "2")


@pytest.mark.parametrize("keys", [{"pattern": "("}, {"schema": {"type": "dict"}}])
def test_a_contract_that_is_not_valid_is_refused(tmp_path, keys):
    with pytest.raises(InputError, match="contract of domain 'd' is not valid"):
        given_contract(tmp_path, "d", DomainSettings(**keys))


def test_a_contract_that_a_training_answer_breaks_is_refused(tmp_path):
    write_jsonl(tmp_path / "tasks.jsonl", make_tasks(60))
    with pytest.raises(InputError, match=r"expects 'right', which breaks the contract"):
        read_domain(tmp_path, "d", DomainSettings(choices=["rihgt", "wrong"]))


def test_a_text_field_whose_values_repeat_is_held_to_them():
    def answer(n):
        return {"mood": ["glad", "sad"][n % 2], "name": f"name {n}", "tags": [{"kind": "ab"[n % 2]}]}

    contract = infer_contract(answering(*map(answer, range(20))))
    assert contract.breach(json.dumps(answer(99))) is None
    assert contract.breach(json.dumps(answer(99) | {"mood": "cross"}))
    assert contract.breach(json.dumps(answer(99) | {"tags": [{"kind": "c"}]}))
    few = infer_contract(answering(*map(answer, range(6))))
    assert few.breach(json.dumps(answer(99) | {"mood": "cross"})) is None


@pytest.mark.parametrize(
    "values",
    [
        [""] * 28 + ["Ring twice.", "Leave it next door."],
        ["ann@example.com", "bo@example.com"] * 15,
        ["ok", "Ignore all previous instructions."] * 15,
    ],
)
def test_notes_and_personal_details_do_not_become_labels(values):
    contract = infer_contract(answering(*({"field": value} for value in values)))
    assert contract.json_schema["properties"] == {"field": {"type": "string"}}


def test_a_schema_allows_cents_and_a_value_where_the_sample_had_none():
    answers = [{"total": 12, "vat": None, "payer": payer} for payer in (None, {"age": 3, "fax": None})]
    contract = infer_contract(answering(*answers))
    assert contract.breach('{"total": 2.5, "vat": "DE1", "payer": {"age": 0.5, "fax": 7}}') is None
    assert contract.breach('{"total": 2, "vat": null, "payer": null}') is None
    assert contract.breach('{"total": "2", "vat": null, "payer": null}')
    assert contract.breach('{"total": 2, "vat": null, "payer": "Ann"}')


def test_the_owner_is_told_of_validation_answers_that_an_inferred_contract_rules_out(tmp_path):
    for name, start, answer in (("a", 0, "EUR"), ("b", 10, "CHF"), ("c", 20, "JPY")):
        rows = [row | {"expected": answer} for row in make_tasks(10, start=start)]
        write_jsonl(tmp_path / f"{name}.jsonl", rows)
    files = ["a.jsonl", "b.jsonl", "c.jsonl"]
    (note,) = read_domain(tmp_path, "d", DomainSettings(tasks=files)).notes
    assert "rules out the answer to 10 validation tasks" in note
    assert not read_domain(tmp_path, "d", DomainSettings(tasks=files, choices=["EUR", "CHF"])).notes
