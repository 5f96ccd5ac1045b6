import sqlite3
import threading
from contextlib import closing

import httpx


def test_a_new_run_waits_for_another_writer_and_is_not_turned_away(prefect_server):
    database = prefect_server.folder / "prefect.db"
    with (
        httpx.Client(base_url=prefect_server.api_url, trust_env=False, timeout=60) as api,
        closing(sqlite3.connect(database, timeout=60, check_same_thread=False)) as other,
    ):
        flow = api.post("/flows/", json={"name": "busy"}).json()["id"]
        deployment = api.post("/deployments/", json={"name": "nightly", "flow_id": flow}).json()["id"]
        starts = {"/flow_runs/": {"flow_id": flow}, f"/deployments/{deployment}/create_flow_run": {}}
        for path, body in starts.items():
            other.execute("BEGIN IMMEDIATE")
            (done := threading.Timer(1, other.rollback)).start()
            status = api.post(path, json=body).status_code
            done.join()
            assert status == 201, path
