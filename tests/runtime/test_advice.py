import pytest

from apexflow.report.page import Bullets
from apexflow.runtime.advice import in_ui, page_in_ui


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("Mend it, and run the same command to go on.", "Mend it, and choose Retry to go on."),
        ("It is down. Run the command again later.", "It is down. Choose Retry later."),
        ("Add some with `apexflow ingest PATH`.", "Add some with the ingest deployment."),
        ("`apexflow approve 3` puts it live.", "The approve deployment (release 3) puts it live."),
        ("Choose one, as in --map outcome=a.b.", 'Choose one, as in {"outcome": "a.b"} under Columns.'),
        ("Remove them with `apexflow forget`.", "Remove them with `apexflow forget`."),
    ],
)
def test_a_failure_is_worded_for_the_ui(given, shown):
    assert in_ui(given, failed=True) == shown


def test_a_run_that_completed_is_not_to_be_retried():
    assert in_ui("Nothing is lost: run the same command.") == "Nothing is lost: start another run."


def test_a_rule_in_an_artifact_is_left_as_it_is():
    page = [Bullets(["Run the same command with --format json."])]
    assert page_in_ui(page) == page
