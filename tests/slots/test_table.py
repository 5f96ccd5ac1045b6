from apexflow.core.evidence import Evidence
from apexflow.core.examples import Entry
from apexflow.core.profile import Profile
from apexflow.core.slot import slot_named
from apexflow.core.task import Task
from apexflow.slots.writing.table import HEADING
from tests.slots.scripted import Pool, Writer, cited, rules, texts, trace

ASKED = {"north": "where is my parcel", "south": "please refund me"}
TRAIN = [
    Task(id=f"{team}{n}", input=text + "!" * n, expected=team)
    for team, text in ASKED.items()
    for n in range(4)
]
FREE = "Think of the team's duties."


def first_proposal(writer, missed=("north", "south"), held=(), **more):
    runs = [trace(team, ASKED[team], outcome=0, expected=team, output="east") for team in missed]
    parent = Profile(prompt="Route.", rules=[Entry(text=text) for text in held])
    evidence = Evidence("rules", parent, Pool([]), writer, 2000, 0, train=TRAIN, runs=runs, **more)
    return next(value for value in slot_named("rules").propose(evidence) if value != parent.rules)


def test_a_small_writer_names_the_topics_of_one_answer_at_a_time():
    writer = Writer({"topics": ["late parcels", "mail to ann@example.com"]}, {"topics": ["refunds"]})
    (table,) = first_proposal(writer)
    assert table.text == f"{HEADING}\n- late parcels: north\n- refunds: south"
    assert cited(table) == ["north", "south"]
    assert ["parcel" in prompt for prompt in writer.prompts] == [True, False]


def test_a_new_table_replaces_the_old_one_and_keeps_the_lines_of_other_answers():
    held = [f"{HEADING}\n- late parcels: north\n- money: south"]
    value = first_proposal(Writer({"topics": ["refunds"]}), ["south"], held)
    assert texts(value) == [f"{HEADING}\n- late parcels: north\n- refunds: south"]


def test_a_writer_with_room_is_asked_freely():
    writer = Writer(rules(FREE), context=32_000)
    assert (texts(first_proposal(writer)), len(writer.prompts)) == ([FREE], 1)


def test_the_free_question_follows_a_table_or_a_reply_with_no_topics():
    writer = Writer(rules(FREE))
    assert texts(first_proposal(writer, history=[f"It did not clearly help: {HEADING}"])) == [FREE]
    assert len(writer.prompts) == 1
    assert texts(first_proposal(Writer({"topics": []}, rules(FREE)))) == [FREE]
