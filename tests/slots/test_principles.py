import pytest
from apexflow.slots.writing.principles import propose_principles

from apexflow.core.evidence import Method
from apexflow.core.examples import Entry
from apexflow.core.model import Reply
from apexflow.slots.writing.filter import Proposal
from tests.slots.scripted import Writer, cited, texts, trace

SIX = [
    "Retry a timed-out service once before giving up.",
    "Read the runbook before changing a server.",
    "Test network changes on a single node first.",
    "State the artifact path at every handoff.",
    "Back up a database before migrating it.",
    "Always answer in upper case.",
]
SUCCESSES = [
    trace("retry", "Call the service", outcome=1, lesson="A retry got past the time-out."),
    trace("runbook", "Patch the server", outcome=1, lesson="The runbook listed each step."),
    trace("backup", "Migrate the database", outcome=1, lesson="Took a dump first."),
]


def propose(writer, successes=SUCCESSES, **options):
    return propose_principles(successes, writer, **{"prompt": "", "held": (), **options})


def test_no_successes_cost_no_call():
    writer = Writer({"principles": SIX})
    assert propose(writer, []) == Proposal()
    assert not writer.prompts


def test_two_calls_on_different_runs_give_six_principles():
    writer = Writer({"principles": SIX[:3]}, {"principles": SIX[3:]})
    assert texts(propose(writer, max_calls=5)) == SIX
    assert [sum(run.task in prompt for prompt in writer.prompts) for run in SUCCESSES] == [1, 1, 1]


def test_a_principle_cites_the_runs_that_it_speaks_of():
    proposal = propose(Writer({"principles": SIX[:2]}), max_calls=1)
    assert [cited(entry) for entry in proposal.entries] == [["retry"], ["runbook"]]


def test_the_paper_shows_all_34_and_asks_for_six_in_one_call():
    successes = [trace(n, lesson=f"Lesson <{n}> " + "went well " * 40) for n in range(34)]
    writer = Writer({"principles": [*SIX, "Label every cable in the rack."]})
    assert texts(propose(writer, successes, method=Method.PAPER)) == SIX
    (prompt,) = writer.prompts
    assert all(f"Lesson <{n}>" in prompt for n in range(34))
    assert "Extract 6 reusable behavioural principles that made these tasks successful." in prompt


def test_the_paper_says_how_many_traces_did_not_fit():
    successes = [trace(n, lesson="went well " * 40) for n in range(300)]
    assert "Left out the" in propose(Writer({"principles": SIX}), successes, method=Method.PAPER).dropped[0]


@pytest.mark.parametrize("method", Method)
def test_a_cut_off_reply_gives_nothing_in_two_calls_at_most(method):
    writer = Writer(Reply(text='{"principles": ["Read the runbook first."]}', complete=False))
    proposal = propose(writer, method=method, max_calls=9)
    assert (proposal.entries, len(proposal.dropped), len(writer.prompts)) == ((), 2, 2)


@pytest.mark.parametrize("text", ["Be helpful.", "Good Customer Service"])
def test_a_vague_or_incomplete_principle_scores_too_little(text):
    proposal = propose(Writer({"principles": [text]}), max_calls=1)
    assert not proposal.entries
    assert "under 0.3" in proposal.dropped[0]


def test_a_near_duplicate_fails_however_specific_and_a_negation_passes():
    padded = (
        "Read the runbook before changing a server, noting ports, owners, disks, timers, quotas and alerts."
    )
    negated = "Do not read the runbook before changing a server."
    proposal = propose(Writer({"principles": [padded, negated]}), held=[Entry(text=SIX[1])], max_calls=1)
    assert texts(proposal) == [negated]
    assert "near-duplicate" in proposal.dropped[0]
