"""Functions of the owner's that hang, flood, stream or leave children."""

import asyncio
import io
import itertools
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from apexflow import self_improve
from apexflow.core.errors import OutageError
from apexflow.evaluation.loading import find_scorer
from tests.evaluation.agents.test_command import soon
from tests.world import World, offering

MEGABYTE = "x" * 10**6


def sleeps(*_):
    time.sleep(600)


def retries(*_):
    while True:
        try:
            time.sleep(0.01)
        except Exception:
            continue


def backtracks(*_):
    return re.match(r"(a+)+$", "a" * 60 + "b")


async def waits(*_):
    await asyncio.sleep(600)


@pytest.mark.parametrize("scorer", [sleeps, retries, backtracks, waits])
def test_a_hung_scorer_is_a_missing_result_that_names_it_and_the_limit(evaluate, tmp_path, scorer):
    def run():
        return evaluate(lambda request: "right", scorer=find_scorer(tmp_path, scorer, timeout=0.05))

    is_main = threading.current_thread() is threading.main_thread()
    with ThreadPoolExecutor() as pool:
        done = [run()] if is_main else []
        done += [] if scorer is backtracks else [pool.submit(run).result()]
    if not done:
        pytest.skip("only the main thread can stop a regular expression")
    for each in done:
        assert each.score is None
        assert f"{scorer.__name__} gave no answer in 0.05 s (`timeout` under [agent])" in each.error


def test_a_hung_scorer_stops_the_run_and_frees_the_workspace(tmp_path):
    world = World(tmp_path, tasks=60, agent={"timeout": 0.5})
    world.set(main={"scorer": world.expose(retries)})
    with pytest.raises(OutageError, match="retries gave no answer"):
        self_improve(world.store, propose=offering())
    world.set(main={"scorer": "exact"}, agent={"timeout": 60})
    assert self_improve(world.store, propose=offering()).ticks


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a thread's children")
def test_an_overdue_agent_is_stopped_with_its_children(evaluate):
    started = []

    def agent(request):
        started.extend([threading.current_thread(), psutil.Popen(["sleep", "600"])])
        retries()

    assert "agent gave no answer" in evaluate(agent, timeout=3).error
    assert soon(lambda: not started[0].is_alive() and is_gone(started[1]))


def prints(*_):
    while True:
        print(MEGABYTE)


async def prints_later(*_):
    prints()


async def streams_for_ever(*_):
    while True:
        yield MEGABYTE


@pytest.mark.parametrize(
    "agent",
    [
        lambda request: MEGABYTE * 11,
        lambda request: {"output": "right", "actions": [MEGABYTE] * 11},
        lambda request: {"output": itertools.repeat(MEGABYTE)},
        streams_for_ever,
        prints,
        prints_later,
    ],
)
def test_a_flood_is_a_missing_result_and_is_not_kept(evaluate, agent, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", out := io.StringIO())
    done = evaluate(agent)
    assert done.score is None and "wrote more than 10 MB" in done.error
    assert sys.stdout is out and out.tell() <= 10**7 and not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize("scorer", [prints, lambda *_: {"score": 1, "feedback": MEGABYTE * 11}])
def test_a_scorer_may_not_flood_either(evaluate, scorer, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    assert "wrote more than 10 MB" in evaluate(lambda r: "right", scorer=find_scorer(tmp_path, scorer)).error


def pieces(*_):
    yield from ("ri", None, "ght")


async def later_pieces(*_):
    for piece in pieces():
        yield piece


@pytest.mark.parametrize(
    "agent",
    [
        pieces,
        later_pieces,
        lambda request: {"output": pieces()},
        lambda request: {"output": later_pieces()},
        lambda request: {"output": iter([b"ri", b"ght"])},
        lambda request: {"output": io.StringIO("right")},
        lambda request: {"output": asyncio.sleep(0, "right")},
    ],
)
def test_a_stream_is_read_to_its_end(evaluate, agent):
    assert evaluate(agent).result.output == "right"


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        ([{"delta": "right"}], "a stream of dict"),
        ([], "a stream that is empty"),
        (map(int, "x"), "ValueError"),
    ],
)
def test_a_stream_that_gives_no_text_is_a_missing_result(evaluate, stream, message):
    done = evaluate(lambda request: {"output": iter(stream)})
    assert done.score is None and message in done.error


OWNER = """
import multiprocessing, os, subprocess, sys, time
from concurrent.futures import ThreadPoolExecutor
from apexflow.evaluation.agents.limits import limited

def start():
    fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    fork.start()
    bare = subprocess.Popen(["/bin/sleep", "600"], env={}, start_new_session=True)
    orphan = subprocess.check_output("sleep 600 > /dev/null & echo $!", shell=True, start_new_session=True)
    return fork.pid, bare.pid, int(orphan)

def hang():
    pool = ThreadPoolExecutor()
    waiting = pool.submit(time.sleep, 600)
    print(*pids, flush=True)
    waiting.result()

pids = (subprocess.Popen(["sleep", "600"]).pid, *limited(start, 60))
ThreadPoolExecutor().submit(limited, hang, 600)
sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a thread's children")
@pytest.mark.parametrize("stop", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_child_of_a_function_outlives_the_process_and_any_other_child_does(stop):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        other, *children = (psutil.Process(int(pid)) for pid in owner.stdout.readline().split())
        try:
            assert not any(map(is_gone, children))
            owner.send_signal(stop) if stop else None
            owner.stdin.close()
            owner.wait(60)
            assert soon(lambda: all(map(is_gone, children))) and not is_gone(other)
        finally:
            for each in (owner, other, *children):
                each.kill() if each is owner or not is_gone(each) else None
