from dataclasses import replace

import pytest

from apexflow.core.evidence import Evidence
from apexflow.core.profile import Profile
from apexflow.core.slot import slot_named
from apexflow.core.task import Task
from tests.slots.scripted import Pool, Writer, trace

ASKED = {"north": "my parcel is late", "south": "refund my money"}
TRAIN = [
    Task(id=f"{team}{n}", input=text + "!" * n, expected=team)
    for team, text in ASKED.items()
    for n in range(1, 7)
]
PARCEL, REFUND = {"subject": "A late parcel"}, {"subject": "A refund of money"}
WRONG = "Reply with north or south.\n- A late parcel: south\n- A refund of money: south\n"
RIGHT = WRONG.replace("parcel: south", "parcel: north")


def evidence_of(prompt, writer):
    runs = [trace(1, ASKED["north"], outcome=0, expected="north", output="south")]
    return Evidence("edits", Profile(prompt=prompt), Pool([]), writer, 2000, 0, train=TRAIN, runs=runs)


def proposed(prompt, writer):
    return [
        edit.shown for value in slot_named("edits").propose(evidence_of(prompt, writer)) for edit in value
    ]


def test_a_small_writer_corrects_the_line_whose_requests_have_another_answer():
    writer = Writer(REFUND, REFUND, REFUND, PARCEL, REFUND, PARCEL)
    assert proposed(WRONG, writer) == ['"- A late parcel: south" → "- A late parcel: north"']
    assert not any("south" in question or "north" in question for question in writer.prompts)


@pytest.mark.parametrize(
    ("prompt", "replies"),
    [(RIGHT, []), (WRONG, [REFUND, PARCEL]), (WRONG, [REFUND] * 5 + [PARCEL])],
    ids=["the tasks agree with it", "it serves a request of its own", "few of the others fall under it"],
)
def test_a_line_that_is_not_clearly_wrong_is_left_to_the_free_question(prompt, replies):
    writer = Writer(*replies, {"edits": []})
    assert proposed(prompt, writer) == []
    assert len(writer.prompts) == len(replies) + 1 and prompt in writer.prompts[-1]


def test_a_writer_with_room_is_asked_freely():
    writer = Writer({"edits": []}, context=32_000)
    assert proposed(WRONG, writer) == []
    assert [WRONG in question for question in writer.prompts] == [True]


def test_corrected_lines_get_no_second_try():
    slot, evidence = slot_named("edits"), evidence_of(WRONG, Writer(*[REFUND] * 3, *[PARCEL] * 3))
    first = evidence.parent.with_value("edits", slot.draft(evidence))
    again = replace(evidence, parent=first, before={"north1": 0}, writer=(writer := Writer({"edits": []})))
    assert len(slot.draft(again)) == 1 and writer.prompts == []
