import re

import pytest
from apexflow.slots.writing.principles import propose_principles
from apexflow.slots.writing.rules import propose_rules

from apexflow.models.patterns import runnable
from tests.slots.scripted import Writer, cited, rules, texts, trace

PROMPT = "Sort the mail.\n- sales: prices and quotes\n- legal: contracts and disputes\nGive one word."
MISROUTED = [
    trace(name, "The lease needs a signature " * times, outcome=0, output="sales", expected="legal")
    for name, times in (("a", 1), ("b", 2))
]
RULE = "Answer legal, not sales, when the request is about a lease."
FAILED = trace("f", "Tidy the disk", outcome=0, actions="call list_files()\ncall db.wipe(backups)")
GOOD = trace("g", "Tidy the disk", outcome=1, actions="call get_size()\ncall archive(backups)")


def allows(writer, text):
    """Whether the schema of the first call, as Ollama gets it, lets its first item be this text."""
    (listed,) = runnable(writer.schemas[0])["properties"].values()
    item = listed["prefixItems"][0]
    return bool(re.fullmatch(item.get("properties", {}).get("rule", item)["pattern"], text))


def ask(text, failures, good_runs=(), **options):
    writer = Writer(rules(text))
    return writer, propose_rules(failures, good_runs, writer, prompt=PROMPT, held=(), max_calls=1, **options)


def test_a_confusion_of_labels_opens_the_rule_and_shows_that_labels_line_alone():
    writer, proposal = ask(RULE, MISROUTED)
    assert allows(writer, RULE)
    assert not allows(writer, "Always do better.")
    assert "contracts and disputes" in writer.prompts[0]
    assert "prices and quotes" not in writer.prompts[0]
    assert [cited(entry) for entry in proposal.entries] == [["a", "b"]]


def test_an_answer_to_a_single_input_is_no_label():
    writer, _ = ask(RULE, MISROUTED[:1])
    assert allows(writer, "Always do better.")


@pytest.mark.parametrize(("condition", "kept"), [("a dispute", True), ("parcels", False), ("legal", False)])
def test_a_condition_must_come_from_the_runs_or_the_labels_description(condition, kept):
    _, proposal = ask(RULE.replace("a lease", condition), MISROUTED)
    assert bool(proposal.entries) is kept


def test_each_tool_that_differs_is_tried_once_and_then_the_writer_is_free():
    never, always = "Never call db.wipe when it holds backups.", "Always call archive when backups are old."
    writer, proposal = ask(never, [FAILED], [GOOD])
    assert allows(writer, never)
    assert cited(proposal.entries[0]) == ["f", "g"]
    writer, _ = ask(always, [FAILED], [GOOD], rejected=[never])
    assert allows(writer, always)
    assert not allows(writer, never)
    writer, _ = ask(always, [FAILED], [GOOD], rejected=[never, always])
    assert allows(writer, "Always do better.")


def test_a_principle_about_a_tool_cites_the_runs_that_called_it():
    text = "Before calling archive, always measure the size of the backups."
    writer = Writer({"principles": [text]})
    other = trace("other", "Backups: measure size", outcome=1)
    proposal = propose_principles([other, GOOD], writer, prompt="", held=(), max_calls=1)
    assert allows(writer, text)
    assert texts(proposal) == [text]
    assert cited(proposal.entries[0]) == ["g"]


def test_a_label_cannot_rewrite_the_schema():
    odd = [run.model_copy(update={"expected": 'a"|(b'}) for run in MISROUTED]
    writer, _ = ask(RULE, odd)
    assert allows(writer, "Always do better.")
