import pickle
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from apexflow import self_improve
from apexflow.core.errors import InputError, OutageError
from apexflow.core.settings import read_settings
from apexflow.evaluation.agents import outside
from apexflow.evaluation.agents.choose import outside_agent
from tests.fake_service import FakeService, Response, in_turn
from tests.world import World, offering

RIGHT = {"output": "right"}
SECRET = "plum-tiger-lantern-river"
HEADERS = {"Authorization": "Bearer ${SHOP_PASS}"}


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(outside, "FIRST_WAIT_SECONDS", 1)
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": slept.append}))
    return slept


def test_each_429_doubles_the_wait(evaluate, meter, waits):
    with FakeService(in_turn(Response(429), Response(503), Response(429), RIGHT)) as service:
        assert (evaluate(url=service.url).score, meter.spent) == (1, 1)
    assert [least <= wait <= 1.5 * least for least, wait in zip((1, 2, 4), waits, strict=True)] == [True] * 3


def test_retry_after_is_heeded_up_to_two_minutes(evaluate, waits):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    busy = [Response(429, headers={"Retry-After": value}) for value in ("30", date, "86400", "soon")]
    with FakeService(in_turn(*busy, RIGHT)) as service:
        assert evaluate(url=service.url).score == 1
    assert waits == [pytest.approx(at, abs=off) for at, off in ((30, 1), (90, 12), (121, 1), (10, 2))]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Response(200, "<html>Hello</html>"), "but wrote '<html>Hello</html>'"),
        (Response(200, "[" * 100_000), "must write JSON"),
        (Response(200, "x" * 10_000_001), "more than 10 MB"),
        (Response(200, "{", {"Content-Length": "99"}), "broke off its reply"),
        (Response(500, "no database"), "answered HTTP 500 no database"),
        ({"text": "right"}, "output Field required"),
    ],
)
def test_rubbish_is_a_missing_result(evaluate, answer, message):
    with FakeService(in_turn(answer)) as service:
        done = evaluate(url=service.url)
    assert (done.score, len(service.requests)) == (None, 1)
    assert message in done.error


def test_a_service_that_hangs_or_trickles_is_a_missing_result(evaluate):
    def trickle():
        while not service.closing.is_set():
            time.sleep(0.02)
            yield " "

    def answer(request):
        return service.closing.wait() if request["task"]["id"] == "t0" else Response(200, trickle())

    with FakeService(answer) as service:
        done = evaluate(url=service.url, count=2, timeout=0.3)
    assert ["no answer in 0.3 s" in each.error for each in done] == [True, True]


@pytest.mark.parametrize(("status", "advice"), [(401, "Check `headers`"), (404, "the very address")])
def test_a_refusal_that_every_call_would_get_stops_the_run_after_three(evaluate, status, advice):
    with FakeService(in_turn(Response(status))) as service, pytest.raises(OutageError, match=advice):
        evaluate(url=service.url, count=10)
    assert len(service.requests) == 3


def test_a_redirect_is_not_followed_and_no_cookie_is_kept(evaluate):
    with FakeService(in_turn(RIGHT)) as other:
        moved = Response(307, headers={"Location": other.url, "Set-Cookie": "seen=1"})
        with FakeService(in_turn(moved)) as service:
            assert "HTTP 307" in evaluate(url=service.url, count=2)[0].error
    assert (other.requests, service.headers[1]["Cookie"]) == ([], None)


def test_a_service_that_is_down_is_named_without_its_query(evaluate):
    with FakeService(in_turn(RIGHT)) as service:
        pass
    assert f"{service.url} cannot be reached" in evaluate(url=f"{service.url}?code=hush").error


@pytest.mark.parametrize(("value", "message"), [("", "SHOP_PASS, which is not set"), ("a\nb", "line break")])
def test_a_credential_that_cannot_be_sent_is_refused_before_any_call(evaluate, monkeypatch, value, message):
    monkeypatch.setenv("SHOP_PASS", value)
    with FakeService(in_turn(RIGHT)) as service, pytest.raises(InputError, match=message):
        evaluate(url=service.url, headers=HEADERS)
    assert service.requests == []


def test_a_credential_is_sent_but_never_logged_or_stored(tmp_path, monkeypatch, caplog):
    def echoes(request):
        if len(service.requests) == 3:
            return Response(500, f"{'x' * 50} {SECRET} {'y' * 300}")
        return {**world.answer(request), "actions": f"used {SECRET}"}

    caplog.set_level("DEBUG")
    monkeypatch.setenv("SHOP_PASS", f"{SECRET}\n")
    world = World(tmp_path, tasks=60)
    with FakeService(echoes) as service:
        world.settings["agent"] = {"url": service.url, "headers.Authorization": HEADERS["Authorization"]}
        world.set()
        report = self_improve(world.store, propose=offering("Always be GOOD."))
    assert service.headers[0]["Authorization"] == f"Bearer {SECRET}"
    assert world.rows("SELECT DISTINCT actions FROM traces") == [{"actions": "used [hidden]"}]
    kept = [
        report.model_dump_json().encode(),
        caplog.text.encode(),
        pickle.dumps(outside_agent(tmp_path, read_settings(tmp_path))),
        str(world.rows("SELECT * FROM evaluations")).encode(),
        *(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()),
    ]
    assert "HTTP 500" in caplog.text
    assert not any(b"plum-" in each for each in kept)
