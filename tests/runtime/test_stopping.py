"""Servers and runs that are stopped from outside."""

import stat
from base64 import b64encode
from contextlib import suppress

import httpx
import psutil
import pytest

from apexflow import self_improve
from tests.runtime.served import plant_old_runs, planted_runs, serve
from tests.runtime.workplace import Workplace, until

PASSWORD = "correct horse battery"


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return found


def test_a_run_survives_ctrl_c_on_serve_the_loss_of_its_server_and_sigterm(tmp_path, writer, prefect_server):
    unbroken, place = (Workplace(tmp_path / name, writer, loop={"ticks": 2}) for name in ("whole", "shop"))
    self_improve(unbroken.store)
    prefect_server.lend_database(place.store)

    place.slow(0.5)
    with serve(place, {"APEXFLOW_PASSWORD": PASSWORD}) as served:
        assert served.api.post("/flows/filter").status_code == httpx.codes.UNAUTHORIZED
        assert stat.S_IMODE((place.store.folder / "prefect" / "serving.json").stat().st_mode) == 0o600
        served.api.headers["Authorization"] = f"Basic {b64encode(PASSWORD.encode()).decode()}"
        served.start("improve")
        until(lambda: place.calls)
        command = place.start("improve", env={"PREFECT_CLIENT_MAX_RETRIES": "0"})
        assert any("Waiting for it to end" in line for line in command.stderr)
        assert len(served.runs(state={"type": {"any_": ["RUNNING"]}})) == 2, "the command uses this server"
        started = family(served.process)
        assert served.stop() == 0
    assert len(started) >= 3, "the server, its tether and the run"
    until(lambda: not alive(started), 30)

    place.slow(0)
    said = command.communicate(timeout=120)[1]
    assert command.returncode == 1 and "Prefect server gave no answer" in said, said
    assert "Traceback" not in said

    place.slow(0.5)
    plant_old_runs(place.store)
    calls, command = len(place.calls), place.start("improve")
    until(lambda: len(place.calls) > calls)
    until(lambda: planted_runs(place.store) == ["29 days old"], 30)  # A command's own server deletes too.
    started = family(command)
    command.terminate()
    assert "the same command goes on" in command.communicate()[1] and command.returncode == 1
    assert started and not alive(started) and place.store.state().span

    place.slow(0)
    self_improve(place.store)
    assert place.record() == unbroken.record()
    assert len(place.calls) - len(unbroken.calls) <= 2


@pytest.mark.parametrize("password", ["", "short"])
def test_listening_beyond_loopback_needs_a_password(tmp_path, writer, apexflow, monkeypatch, password):
    monkeypatch.setenv("APEXFLOW_PASSWORD", password)
    place = Workplace(tmp_path / "shop", writer)
    assert "Set APEXFLOW_PASSWORD" in apexflow(place.folder, "serve", "--host", "0.0.0.0").err
    assert not place.store.folder.exists()
