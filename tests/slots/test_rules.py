import json

import pytest
from apexflow.slots.writing.rules import propose_rules

from apexflow.core.errors import InputError
from apexflow.core.evidence import Method
from apexflow.core.examples import Entry
from apexflow.core.model import Reply, count_tokens
from apexflow.slots.writing.filter import Proposal
from tests.slots.scripted import Writer, cited, rules, texts, trace

UPPER = "Always answer in upper case."
FAILURES = [
    trace("refund", "Please refund order 58213 for Maria", outcome=0, lesson="Refunded with no receipt."),
    trace("password", "I lost my password", outcome=0, lesson="Skipped the identity check."),
    trace("parcel", "Where is my parcel", outcome=0, lesson="Guessed the date; keep within 40 words."),
]
LONG = [
    trace(
        n, f"request {'abcdefghij'[n % 10] * 3} " * 200, outcome=0, actions="call pay(é)\nError: no\n" * 500
    )
    for n in range(30)
]


def propose(writer, failures=FAILURES, good_runs=(), **options):
    return propose_rules(failures, good_runs, writer, **{"prompt": "", "held": (), **options})


def test_no_failures_cost_no_call():
    writer = Writer(rules(UPPER))
    assert propose(writer, []) == Proposal()
    assert not writer.prompts


def test_each_mode_gives_a_rule_that_cites_its_traces_and_its_cause():
    replies = ["Always ask for a receipt.", "Always check identity first.", "Never guess a date."]
    proposal = propose(Writer(*map(rules, replies)))
    assert texts(proposal) == replies
    assert [cited(entry) for entry in proposal.entries] == [["refund"], ["password"], ["parcel"]]
    assert proposal.entries[0].cause == "It went badly. Root cause: Haste."
    assert proposal.entries[0].sources[0].input_hash == FAILURES[0].input_hash


@pytest.mark.parametrize("method", Method)
def test_one_call_for_several_modes_cites_by_subject_not_by_order(method):
    writer = Writer(rules("Never guess a date.", "Always ask for a receipt."))
    proposal = propose(writer, max_calls=1, method=method)
    assert [cited(entry) for entry in proposal.entries] == [["parcel"], ["refund"]]
    assert len(writer.prompts) == 1


def test_a_failed_run_is_shown_beside_a_good_run_of_its_task():
    good = trace("good", FAILURES[0].task, outcome=1, actions="call ask_receipt()")
    writer = Writer(rules(UPPER))
    (entry,) = propose(writer, FAILURES[:1], [trace("other", outcome=1), good]).entries
    assert "call ask_receipt()" in writer.prompts[0]
    assert cited(entry) == ["refund", "good"]


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize(
    "reply", [Reply(text=json.dumps(rules(UPPER)), complete=False), Reply(text="Sure!"), {"rules": [UPPER]}]
)
def test_a_cut_off_or_malformed_reply_never_becomes_a_rule(reply, method):
    writer = Writer(reply)
    proposal = propose(writer, method=method, max_calls=9)
    assert not proposal.entries
    assert "cut off or malformed" in proposal.dropped[0]
    assert len(writer.prompts) == (2 if method is Method.PAPER else 3)


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ("Never refund order 58213 twice.", 'copies "58213"'),
        ("Always ask Maria for a receipt.", 'copies "Maria"'),
        ("Always write to boss@example.com first.", "personal detail"),
        ("Always check " + "and check " * 40 + "again.", "longer than"),
        ("Always check the", "not a whole instruction"),
        ("<think>The user wants a rule.", "not a whole instruction"),
        ("Leave out names, ids and numbers.", "echoes"),
        ("Always be polite to customers.", "prompt already says"),
        ("Do not guess dates.", "near-duplicate of entry"),
        ("Always reply in French.", "tried before"),
    ],
)
def test_an_unsound_or_known_rule_is_dropped_with_the_reason(rule, why):
    known = {"held": [Entry(text="Never guess a date.")], "rejected": ["Reply in French."]}
    proposal = propose(Writer(rules(rule)), prompt="You sell. Be polite to customers.", max_calls=1, **known)
    assert not proposal.entries
    assert why in proposal.dropped[0]
    assert "boss@" not in proposal.dropped[0]


@pytest.mark.parametrize(
    "rule", [UPPER, "Never exceed 40 words.", "Always reply in JSON.", "Never apologise."]
)
def test_a_sound_short_rule_is_kept_once(rule):
    assert texts(propose(Writer(rules(rule)))) == [rule]


def test_a_rule_is_one_plain_line():
    assert texts(propose(Writer(rules("1. **Always** answer\n in upper case.")))) == [UPPER]


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("max_calls", [1, 3])
@pytest.mark.parametrize("context", [1200, 4096, 131072])
def test_long_inputs_are_fitted_to_the_context_and_stay_short(context, max_calls, method):
    writer = Writer(rules(UPPER), context=context)
    good = [trace("good", LONG[0].task, outcome=1, actions="call check()\n" * 900)]
    held = [Entry(text=f"Rule {n} " * 30) for n in range(50)]
    proposal = propose(
        writer, LONG, good, prompt="Be kind. " * 5000, held=held, method=method, max_calls=max_calls
    )
    assert texts(proposal) == [UPPER]
    assert max(map(count_tokens, writer.prompts)) < (10_000 if method is Method.PAPER else 4000)


def test_a_context_with_no_room_for_traces_is_refused():
    with pytest.raises(InputError, match="context of 256 tokens"):
        propose(Writer(rules(UPPER), context=256))


def test_the_paper_shows_all_30_failures_and_asks_its_question_once():
    failures = [
        trace(n, lesson=f"Mistake <{n}> " + "was made " * 40, actions="step\n" * 99) for n in range(30)
    ]
    writer = Writer(rules(UPPER))
    propose(writer, failures, method=Method.PAPER)
    (prompt,) = writer.prompts
    assert all(f"Mistake <{n}>" in prompt for n in range(30))
    assert (
        "Identify the top-3 systemic failure patterns with root cause and a concrete prohibition rule."
        in prompt
    )


def test_template_syntax_in_a_trace_or_a_prompt_stays_text():
    writer = Writer(rules(UPPER))
    propose(writer, [trace(1, "{{ 7 * 7 }} {% raw %}", outcome=0)], prompt="Hello {{ name }}")
    assert "{{ 7 * 7 }} {% raw %}" in writer.prompts[0]
    assert "Hello {{ name }}" in writer.prompts[0]
