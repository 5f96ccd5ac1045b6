import json

import pytest

from apexflow.core.examples import Entry, Example, Examples, Source
from apexflow.core.profile import Profile
from apexflow.core.task import Task
from apexflow.core.values import input_hash
from apexflow.evaluation.holdout import Holdout
from tests.slots.scripted import trace

TRAIN = [Task(id="t", input="Where is my parcel?", expected="a common answer")]
VALIDATION = [Task(id="v", input="balance", expected="a common answer", logged_as=[input_hash("as logged")])]
EXAM = [
    Task(id="e", input="Größe stimmt nicht,\nmail ann@example.org", expected="an answer of its own"),
    Task(id="c", input=[{"role": "user", "content": "A question in a chat"}]),
    Task(id="f", input={"subject": "The chain snapped on the hill", "kind": "a shared field value"}),
]
TRAIN += [Task(id="g", input={"subject": "Other", "kind": "a shared field value"})]
HOLDOUT = Holdout([(TRAIN, VALIDATION, EXAM)])


@pytest.mark.parametrize(
    "run",
    [
        trace(1, " BALANCE "),
        trace(2, "as logged"),
        trace(3, "A question in a chat"),
        trace(4, actions=f"call search({json.dumps({'q': EXAM[0].input})})"),
        trace(5, lesson="It should have said: An answer of its own!"),
        trace(6, "The chain snapped on the hill"),
    ],
)
def test_a_trace_that_holds_held_out_text_is_touched(run):
    assert HOLDOUT.touches(run)


@pytest.mark.parametrize(
    "run",
    [
        trace(1, "Where is my parcel?", output="a common answer"),
        trace(2, "My balance is wrong"),
        trace(3, "a shared field value"),
    ],
)
def test_what_training_tasks_share_with_held_out_ones_is_not(run):
    assert not HOLDOUT.touches(run)


def test_what_was_drawn_from_a_trace_that_is_now_held_out_is_dropped():
    free, held_out = (Source(trace="1", input_hash=input_hash(text)) for text in ("other", "balance"))
    kept = Entry(text="Be brief.", sources=[free])
    profile = Profile(
        prompt="P",
        rules=[kept, Entry(text="Be exact.", sources=[held_out]), Entry(text="Say an answer of its own.")],
        examples=Examples(pool=[Example(input="balance", output="x", source=held_out)], nearest=3),
    )
    assert HOLDOUT.clean(profile) == Profile(prompt="P", rules=[kept])


def test_a_short_request_that_is_also_a_label_may_be_named():
    train = [Task(id="1", input="what is a euro worth", expected="exchange_rate")]
    exam = [
        Task(id=text, input=text, expected="exchange_rate") for text in ("exchange rate", "yen to dollars")
    ]
    holdout = Holdout([(train, [], exam)])
    assert not holdout.quoted_in("For currencies, answer exchange_rate.")
    assert holdout.quoted_in("For yen to dollars, look it up.")
