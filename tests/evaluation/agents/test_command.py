import json
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from apexflow.core.errors import InputError
from apexflow.evaluation.agents.command import CommandAgent

RIGHT = """echo '{"output": "right"}'"""
SPAWNS = "sleep 600 & echo $! > child.new; mv child.new child; "


def sh(script):
    return ["sh", "-c", script]


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def has_ended(folder):
    try:
        return psutil.Process(int((folder / "child").read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_command_reads_the_request_in_the_workspace(evaluate, tmp_path):
    assert evaluate(command=sh(f"cat > request.json; {RIGHT}")).score == 1
    assert json.loads((tmp_path / "request.json").read_text())["task"] == {"id": "t0", "input": "Frage 0 ü"}


@pytest.mark.parametrize(
    "script",
    [
        f"echo loading; echo warning >&2; {RIGHT}; echo",
        r"""printf '{\n "output": "right"\n}'""",
        r"""printf '\357\273\277{"output": "right"}\r\n'""",
    ],
)
def test_the_reply_is_all_of_standard_output_or_its_last_line(evaluate, script):
    assert evaluate(command=sh(script)).score == 1


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo right", 'must write JSON such as {"output": "..."}, but wrote \'right\''),
        (r"printf '\377\376\000'", "must write JSON"),
        ("echo '[1]'", "must write JSON"),
        ("true", "but wrote nothing"),
        ("echo '{}'", "output Field required"),
        (f"{RIGHT}; echo no database >&2; exit 3", "exited with status 3: no database"),
        ("kill -9 $$", "died of signal 9"),
        ("yes", "more than 10 MB"),
    ],
)
def test_rubbish_is_a_missing_result(evaluate, script, message):
    done = evaluate(command=sh(script))
    assert done.score is None
    assert message in done.error


def test_a_hung_command_ends_with_its_children(evaluate, tmp_path):
    done = evaluate(command=sh(f"trap '' TERM; {SPAWNS} wait"), timeout=2)
    assert done.score is None
    assert "no answer in 2 s" in done.error
    assert soon(lambda: has_ended(tmp_path))


def test_a_child_that_is_left_behind_is_not_waited_for(evaluate, tmp_path):
    assert evaluate(command=sh(SPAWNS + RIGHT), timeout=60).score == 1
    assert soon(lambda: has_ended(tmp_path))


def test_a_command_ends_when_apexflow_is_killed(tmp_path):
    agent = CommandAgent(tuple(sh(f"{SPAWNS} wait")), tmp_path, "1", 600)
    script = "import pickle, sys; pickle.load(sys.stdin.buffer).call({})"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as parent:
        parent.stdin.write(pickle.dumps(agent))
        parent.stdin.close()
        was_running = soon((tmp_path / "child").exists) and not has_ended(tmp_path)
        parent.kill()
    assert was_running
    assert soon(lambda: has_ended(tmp_path))


def test_status_75_asks_for_another_try(evaluate):
    assert evaluate(command=sh(f"[ -e tried ] || {{ touch tried; exit 75; }}; {RIGHT}")).score == 1


def test_a_program_that_is_not_there_is_refused(evaluate):
    with pytest.raises(InputError, match=r"Cannot run 'no-such-agent'.*Correct `command`"):
        evaluate(command="no-such-agent --fast")


def test_python_is_found_beside_apexflow(evaluate, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    script = """print('{"output": "right"}')"""
    assert evaluate(command=[Path(sys.executable).name, "-S", "-c", script]).score == 1
