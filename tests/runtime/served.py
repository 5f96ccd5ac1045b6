"""A running `apexflow serve`, as a test sees it."""

import os
import re
import signal
import sqlite3
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, temporary_settings

from apexflow.models.programs import free_port
from apexflow.runtime.home import home
from tests.runtime.workplace import until

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
FAR_DAY = min((datetime.now(UTC) + timedelta(days=14)).day, 28)
"""A day of the month on which a schedule is planned, but does not fire during the tests."""


class Patient(httpx.HTTPTransport):
    """Tries again, as Prefect's own client does, when the server finds its database busy."""

    def handle_request(self, request):
        for _ in range(10):
            response = super().handle_request(request)
            if response.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                break
            response.read()
            time.sleep(1)
        return response


class Served:
    """A running `apexflow serve`: the links that it printed, and its API."""

    def __init__(self, place, env=None):
        self.place, self.port, printed = place, free_port(), place.folder.parent / "serve.out"
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"PREFECT_API_URL": f"{self.url}/api"}
        # A kept connection could be reused just as the server closes it.
        transport = Patient(limits=httpx.Limits(max_keepalive_connections=0))
        self.api = httpx.Client(base_url=f"{self.url}/api", timeout=120, trust_env=False, transport=transport)
        with printed.open("w") as out:
            self.process = place.start("serve", "--port", self.port, env=env, stdout=out, stderr=out)
        until(lambda: "Serving." in printed.read_text() or self.process.poll() is not None, 600)
        self.printed = printed.read_text()
        assert self.process.poll() is None, self.printed
        self.links = dict(re.findall(r"^(\w+) +(http\S+)$", self.printed, re.MULTILINE))

    def stop(self):
        """As Ctrl-C does."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(120)

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def deployment(self, flow, name=None):
        return self.api.get(f"/deployments/name/{flow}/{name or flow}").raise_for_status().json()

    def start(self, flow, name=None, **parameters):
        return self.post(
            f"/deployments/{self.deployment(flow, name)['id']}/create_flow_run", parameters=parameters
        )

    def run_here(self, flow, *arguments):
        """In this process. Prefect's workers keep to the server that they began with, so they are ended."""
        _end_workers()
        with temporary_settings({PREFECT_API_URL: self.env["PREFECT_API_URL"]}):
            flow(*arguments)
            _end_workers()

    def runs(self, **filters):
        return self.post("/flow_runs/filter", flow_runs=filters, sort="EXPECTED_START_TIME_ASC")

    def hasten(self, deployment):
        """Brings forward the next run that the scheduler has made for a deployment."""
        waiting = {"deployment_id": {"any_": [deployment["id"]]}, "state": {"type": {"any_": ["SCHEDULED"]}}}
        run = until(lambda: self.runs(**waiting))[0]
        now = {"type": "SCHEDULED", "state_details": {"scheduled_time": datetime.now(UTC).isoformat()}}
        self.post(f"/flow_runs/{run['id']}/set_state", state=now, force=True)
        return run

    def ended(self, run, attempt=1):
        def now():
            found = self.api.get(f"/flow_runs/{run['id']}").json()
            return found["state_type"] in ENDED and (found["run_count"] >= attempt or attempt == 1) and found

        return until(now)

    def task_runs(self, run, last):
        """They reach the database some seconds after they happen."""

        def recorded():
            tasks = self.post("/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
            settled = all(task["state_type"] in ENDED for task in tasks)
            return settled and any(task["name"] == last for task in tasks) and tasks

        return until(recorded)

    def versions(self, key):
        return self.post("/artifacts/filter", artifacts={"key": {"any_": [key]}}, sort="CREATED_DESC")

    def events(self, name):
        return self.post("/events/filter", filter={"event": {"name": [name]}})["events"]


def plant_old_runs(store):
    """One on each side of the limit on history."""
    with closing(sqlite3.connect(home(store) / "prefect.db", timeout=60)) as database, database:
        database.execute("INSERT INTO flow (id, name) VALUES (?, 'planted')", [flow := str(uuid4())])
        for days in (29, 31):
            ended = f"{datetime.now(UTC) - timedelta(days):%Y-%m-%d %H:%M:%S.%f}"
            database.execute(
                "INSERT INTO flow_run (name, flow_id, state_type, end_time) VALUES (?, ?, 'COMPLETED', ?)",
                [f"{days} days old", flow, ended],
            )


def planted_runs(store):
    with closing(sqlite3.connect(home(store) / "prefect.db", timeout=60)) as database:
        return [name for (name,) in database.execute("SELECT name FROM flow_run WHERE name LIKE '% old'")]


def _end_workers():
    APILogWorker.drain_all()
    EventsWorker.drain_all()


@contextmanager
def serve(place, env=None):
    served = Served(place, env)
    try:
        yield served
    finally:
        served.stop()
