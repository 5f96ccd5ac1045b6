import random
from dataclasses import replace
from datetime import UTC, datetime
from statistics import fmean

import pytest

from apexflow import Store
from apexflow.core.chat import ChatMessage
from apexflow.core.contract import Contract
from apexflow.core.evidence import Evidence
from apexflow.core.examples import Example, Examples, Source
from apexflow.core.profile import Profile
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.evaluation.scorers.tool_calls import calls_in
from apexflow.models.embedder import embed
from apexflow.releases.recording import to_trace
from apexflow.runtime.doctor.trials import NO_TRACES
from apexflow.slots.examples import SLOT
from apexflow.slots.examples.choosing import (
    covering,
    finds_answers,
    gather,
    logged_answers,
    pool_of,
    retrievals,
    without_calls,
)
from apexflow.store.selection import TracePool
from tests.releases.shipping import POOL, ROWS, calling
from tests.slots.scripted import Pool, drafted, trace


def test_a_task_with_an_image_makes_no_example():
    words, image = {"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": "bell.png"}
    tasks = [
        Task(id=answer, input=[{"role": "user", "content": parts}], expected=answer)
        for answer, parts in (("a bell", [words, image]), ("a question", [words]))
    ]
    assert [example.output for example in gather(tasks, [], None, 1000)] == ["a question"]


def test_nearness_by_answer_is_chosen_where_it_finds_more_answers_for_unseen_inputs():
    def hits(examples):
        return fmean(
            examples.choose(row["input"], embed)[-1].output == row["expected"] for row in ROWS[len(POOL) :]
        )

    (chosen, _), (plain, _) = (retrievals(POOL, 2000, by_answer=allowed) for allowed in (True, False))
    assert chosen.by_answer and not plain.by_answer and finds_answers(chosen)
    assert hits(chosen) > hits(plain)


def test_a_task_cannot_find_its_own_answer_through_its_group():
    answers = random.Random(0).sample([each.output for each in POOL], len(POOL))
    pool = [each.model_copy(update={"output": answer}) for each, answer in zip(POOL, answers, strict=True)]
    examples = Examples(pool=pool, nearest=1, by_answer=True)
    assert fmean(examples.choose(each.input, embed)[-1].output == each.output for each in pool) > 0.8
    assert not finds_answers(examples)


def test_near_examples_lead_if_they_call_the_same_tool_although_no_call_repeats():
    def lead(tools):
        return finds_answers(retrievals(calling(POOL, tools), 2000, by_answer=True)[0])

    tools = [each.output for each in POOL]
    assert lead(tools)
    assert not lead(random.Random(0).sample(tools, len(tools)))


def test_the_fixed_examples_show_every_tool_however_rare():
    tools = [f"rare_{n}" for n in range(7)] + ["common"] * (len(POOL) - 7)
    shown = covering(calling(POOL, tools), 2000, seed=0)
    assert {calls_in(each.output)[0].name for each in shown} == set(tools)


def test_the_fixed_examples_of_one_tool_are_as_varied_as_those_of_free_text():
    pool = calling(POOL, ["only"] * len(POOL))
    texts = [each.model_copy(update={"output": f"Order {n} is late."}) for n, each in enumerate(POOL)]
    assert [each.input for each in covering(pool, 2000, 0)] == [
        each.input for each in covering(texts, 2000, 0)
    ]


def test_long_examples_are_offered_in_a_number_that_fits():
    pool = [each.model_copy(update={"input": each.input.ljust(2400, ".")}) for each in POOL[:20]]
    (offered,) = retrievals(pool, 2000, by_answer=True)
    assert offered.nearest == 2 and Profile(prompt="", examples=offered).added_tokens <= 2000
    assert retrievals(pool, 500, by_answer=True) == retrievals([], 500, by_answer=True) == []


@pytest.mark.parametrize(("long", "nearest", "kept"), [(3, 3, 37), (20, 2, 40)])
def test_a_few_long_examples_do_not_leave_every_request_fewer(long, nearest, kept):
    train = [
        Task(id=str(n), input=each.input + " and more" * 270 * (n < long), expected=each.output)
        for n, each in enumerate(POOL[:40])
    ]
    evidence = Evidence("examples", Profile(prompt=""), NO_TRACES, None, 2000, 0, train=train)
    near = next(each for each in SLOT.propose(evidence) if each.pool)
    assert (near.nearest, len(near.pool)) == (nearest, kept)


def test_a_fixed_example_that_does_not_fit_keeps_no_other_out():
    pool = [each.model_copy(update={"output": f"Answer {n}"}) for n, each in enumerate(POOL[:6])]
    pool[0] = pool[0].model_copy(update={"input": "word " * 1000})
    assert set(covering(pool, 500, seed=0)) == set(pool[1:])


@pytest.mark.parametrize(
    ("actions", "output", "count"),
    [
        (None, "It comes on Friday.", 1),
        ("call track(5)\nresult track: Friday", "It comes on Friday.", 0),
        ("assistant: Which?\nuser: The bike.\nassistant: It comes on Friday.", "It comes on Friday.", 0),
        ("call cancel(5)", "I will cancel it.", 0),
        ("call cancel({})", '{"name": "cancel", "arguments": {}}', 1),
    ],
)
def test_a_reply_that_rests_on_a_tool_or_a_later_turn_is_no_example(actions, output, count):
    run = Trace(id="a", task="My order is 5.", input_hash="a", actions=actions, output=output, outcome=1)
    assert len(gather([], [run], None, 1000)) == count


def test_an_agent_that_is_given_tools_is_shown_no_call_as_text():
    pool = [*calling(POOL[:2], ["track", "cancel"]), POOL[2]]
    assert without_calls(pool, []) == pool
    pool.append(POOL[3].model_copy(update={"output": '{"name": "Ann"}'}))
    parent, task = (
        Profile(prompt="", tools=[{"name": "track"}]),
        Task(id="a", input="", tools=[{"name": "cancel"}]),
    )
    evidence = Evidence("examples", parent, NO_TRACES, None, 2000, 0, train=[task])
    assert without_calls(pool, evidence.tools) == pool[2:]


def test_chinese_words_of_two_characters_find_their_examples_where_readers_can():
    words = ["快递", "退款", "发票", "密码"]
    pool = [
        each.model_copy(update={"input": f"我的{w}不对", "output": w})
        for each, w in zip(POOL, words, strict=False)
    ]
    [new], [old] = (retrievals(pool, 2000, by_answer=True, by_pairs=on)[:1] for on in (True, False))
    assert [new.choose(f"请看{word}吧", embed)[-1].output for word in words] == words
    assert [Profile(prompt="", examples=each).setup.export_version for each in (new, old)] == [3, 1]
    assert not retrievals(POOL, 2000, by_answer=True, by_pairs=True)[0].by_pairs


@pytest.mark.parametrize("version", [2, 3])
def test_a_cycle_finds_chinese_words_in_the_same_way(version):
    run = Trace(id="a", task="我的快递不对", input_hash="a", output="快递", outcome=1)
    assert drafted("examples", None, [run], format_version=version)[0].by_pairs == (version == 3)


@pytest.mark.parametrize(
    ("asked", "answer", "count"),
    [
        ("Where do I write?", "Mail returns@shop.example.", 0),
        ("Write to jo@home.example.", "I wrote to jo@home.example.", 1),
        ("How long have I got?", "You have 30 days.", 0),
        ("Have I got 30 days?", "You have 30 days.", 1),
        ("What does it cost?", "300 dollars.", 1),
    ],
)
def test_an_answer_with_a_mark_or_a_variables_value_that_its_input_lacks_is_no_example(asked, answer, count):
    task = Task(id="a", input=asked, expected=answer, variables={"days": 30})
    assert len(gather([task], [], None, 1000)) == count


@pytest.mark.parametrize(
    ("logged", "answer", "count"),
    [
        ("You serve Ann Quill.", "Billing will write to you.", 1),
        ("You serve Ann Quill.", "Thanks Ann, billing will write to you.", 0),
        (None, "Billing will write to you.", 0),
    ],
)
def test_a_logged_answer_that_may_hold_a_variables_value_is_no_example(tmp_path, logged, answer, count):
    store = Store(tmp_path)
    request = {"task": {"input": "Where is my invoice?"}, "release": 0, "system_prompt": logged}
    store.traces.add([to_trace(request, lambda _: datetime.now(UTC), output=answer, outcome=1, actions=None)])
    pool = TracePool(store.traces, store.traces.pin())
    evidence = Evidence("examples", Profile(prompt="You serve {{customer}}."), pool, None, 1000, 0)
    drawn = Task(id="t", input="Where is my invoice?", expected=answer)
    drawn = drawn.model_copy(update={"logged_as": (drawn.hash,)})
    assert len(pool_of(evidence)) == len(pool_of(replace(evidence, train=[drawn]))) == count
    assert bool(SLOT.draft(evidence)) == bool(count)
    assert pool_of(replace(evidence, contracts={"": Contract(choices=[answer])}))


@pytest.mark.parametrize(("earlier", "count"), [("Where is my bell?", 1), ("Where is my order?", 0)])
def test_a_request_after_other_turns_is_an_example_only_if_those_were_examples(earlier, count):
    turns = [("user", earlier), ("assistant", "Which?"), ("user", "It is 5."), ("assistant", "Friday.")]
    run = trace("a", "It is 5.", output="Friday.", outcome=1, messages=[ChatMessage(*each) for each in turns])
    shown = Example(input="Where is my bell?", output="Which?", source=Source(trace="b", input_hash="b"))
    parent = Profile(prompt="").with_value("examples", Examples(fixed=[shown]))
    assert len(logged_answers(Evidence("examples", parent, Pool([run]), None, 2000, 0), 0)) == count
