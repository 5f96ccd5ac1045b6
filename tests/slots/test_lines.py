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
    for n in range(6)
]
PROMPT = "Reply with north or south.\nA late parcel: south\nA refund of money: south\n"


def proposed(writer):
    runs = [trace(1, ASKED["north"], outcome=0, expected="north", output="south")]
    evidence = Evidence("edits", Profile(prompt=PROMPT), Pool([]), writer, 2000, 0, train=TRAIN, runs=runs)
    return [edit.shown for value in slot_named("edits").propose(evidence) for edit in value]


def test_a_small_writer_is_asked_only_about_a_line_that_the_tasks_contradict():
    writer = Writer({"requests": [1, 99]})
    assert proposed(writer) == ['"A late parcel: south" → "A late parcel: north"']
    (question,) = writer.prompts
    assert "A late parcel" in question and "south" not in question


@pytest.mark.parametrize(
    ("replies", "context"), [([{"requests": []}, {"edits": []}], 4096), ([{"edits": []}], 32_000)]
)
def test_a_writer_that_disagrees_or_has_room_is_asked_freely(replies, context):
    writer = Writer(*replies, context=context)
    assert proposed(writer) == []
    assert len(writer.prompts) == len(replies) and PROMPT in writer.prompts[-1]
