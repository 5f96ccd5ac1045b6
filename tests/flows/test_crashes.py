"""A run that is cut off is finished by the same command. benchmarks/crashes.py tries many more points."""

import signal

import pytest

from apexflow.core.errors import OutageError
from apexflow.flows.tick import improve
from apexflow.models import ollama
from apexflow.tasks import step
from tests.fake_ollama import Failure
from tests.flows.crashing import Point, Trials
from tests.runtime.workplace import Workplace, Writer


@pytest.fixture(scope="module")
def trials(prefect_server, tmp_path_factory):
    return Trials(tmp_path_factory.mktemp("crashes"), prefect_server.api_url, ticks=1)


@pytest.mark.parametrize(("kind", "share"), [("before commit", 0.5), ("in call", 0.6), ("after commit", 1)])
def test_after_sigkill_the_same_command_gives_the_unbroken_record(trials, kind, share):
    outcome = trials.break_and_resume(Point(kind, round(share * trials.counts[kind])))
    assert outcome.status == -signal.SIGKILL
    assert outcome.record == trials.record and trials.record["live"] == 1
    assert outcome.repeated in (0, 1)


def test_a_full_disk_ends_the_run_with_one_line_and_loses_nothing(trials):
    outcome = trials.break_and_resume(Point("in call", trials.counts["in call"] // 3, "full disk"))
    assert outcome.status == 1 and "No space left" in outcome.said and "Traceback" not in outcome.said
    assert outcome.record == trials.record
    assert outcome.repeated <= 2  # Each of the two steps at work can find the disk full.


def on_ollama(folder, writer):
    place = Workplace(folder, writer, loop={"slots": ["rules"]})
    del place.settings["agent"]
    place.set()
    return place


def test_ollama_going_down_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(ollama, "FIRST_WAIT_SECONDS", 0)
    with Writer() as writer:
        unbroken, broken = on_ollama(tmp_path / "unbroken", writer), on_ollama(tmp_path / "broken", writer)
        improve(str(unbroken.folder))
        needed, refused = len(writer.requests), []

        def down(request):
            if len(writer.requests) > needed + needed // 4:
                refused.append(request)
                return Failure(503)
            return None

        writer.fault = down
        with pytest.raises(OutageError):
            improve(str(broken.folder))
        writer.fault = lambda request: None
        improve(str(broken.folder))
    assert broken.record() == unbroken.record() and broken.record()["live"] == 1
    assert len(writer.requests) - len(refused) == 2 * needed


def test_a_scheduled_run_waits_an_outage_out(tmp_path, monkeypatch):
    monkeypatch.setattr(ollama, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(step, "is_scheduled", lambda: True)
    monkeypatch.setattr(step, "RETRY_SECONDS", [0, 0, 0])
    with Writer() as writer:
        place = Workplace(tmp_path / "night", writer, loop={"slots": ["rules"]})
        writer.fault = lambda request: len(writer.requests) <= ollama.ATTEMPTS and Failure(503)
        assert improve(str(place.folder)).live == 1
