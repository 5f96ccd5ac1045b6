from apexflow.slots.writing.excerpt import excerpt
from hypothesis import given
from hypothesis import strategies as st

from apexflow.core.model import count_tokens
from tests.slots.scripted import trace

CHATTER = [f"assistant: Let me think about point {n} of your request for a while." for n in range(40)]


def run(name, *steps):
    return trace(name, "Change my flight", actions="\n".join([*CHATTER[:20], *steps, *CHATTER[20:]]))


def test_a_short_trace_is_shown_whole():
    short = trace(1, "hello", output="hi", expected="HI", lesson="Use upper case.")
    assert excerpt(short, 100) == "Task: hello\nAnswer: hi\nRight answer: HI\nFeedback: Use upper case."


def test_a_long_trace_keeps_errors_corrections_and_changes_of_state():
    steps = [
        "call pay(card=1)",
        "result pay: Error: declined",
        "user: No, I meant Friday",
        "call cancel(id=1)",
    ]
    text = excerpt(run(1, "call get_user(id=1)", *steps), 60)
    assert all(step in text for step in steps)
    assert "point 0 " not in text


def test_the_step_where_two_runs_part_is_kept():
    shared = [f"call update_seat(row={n})" for n in range(20)]
    failed, good = run(1, "call update_cabin(to=first)", *shared), run(2, *shared)
    assert "update_cabin" in excerpt(failed, 40, beside=good)
    assert "update_cabin" not in excerpt(failed, 40)


@given(st.text(min_size=1), st.lists(st.text(max_size=300), max_size=30), st.text(), st.integers(20, 300))
def test_an_excerpt_never_exceeds_its_tokens(task, steps, text, tokens):
    long = trace(1, task, actions="\n".join(steps), output=text, expected=text, lesson=text * 9)
    assert count_tokens(excerpt(long, tokens)) <= tokens


def test_the_reason_for_a_refusal_is_kept_though_it_comes_late():
    chatter = [f"assistant: {'Here are the details. ' * 20}{n}" for n in range(9)]
    refusal = f"assistant: {'Thank you for waiting. ' * 20}Sale goods cannot be returned."
    assert "Sale goods cannot be returned." in excerpt(trace(1, actions="\n".join([refusal, *chatter])), 100)
