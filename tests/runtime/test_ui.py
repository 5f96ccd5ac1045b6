"""The owner's path through Prefect's UI, in Chromium, against `apexflow serve` and a worker."""

import asyncio
import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect
from prefect.client.orchestration import PrefectClient
from prefect.runner import Runner
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.workers.process import ProcessWorker

from apexflow.core.settings import Settings
from apexflow.flows.cycle import cycle
from apexflow.flows.tick import improve
from apexflow.loop.intake import take_in
from apexflow.report.markdown import to_markdown
from apexflow.report.page import Bullets, Code, Heading, Table
from apexflow.runtime.deployments import ENTRYPOINTS, POOL, prefect_yaml
from apexflow.runtime.runner import deploy, report_killed_runs, schedule_lines
from tests.fake_ollama import Failure
from tests.runtime.served import FAR_DAY, planted_runs
from tests.runtime.workplace import Workplace, asks_for_rules, clean_environment, until
from tests.world import write_jsonl

PREFECT = str(Path(sys.executable).with_name("prefect"))
# The UI can empty a panel to draw it again, so all is read in the one moment in which its heading shows.
ONCE_DRAWN = """() => {
    const heading = [...document.querySelectorAll('[role=tabpanel] h3')].find(each => each.checkVisibility())
    const panel = heading?.closest('[role=tabpanel]')
    return panel && {
        text: panel.innerText,
        markup: panel.querySelectorAll('img, a, b, strong, iframe, script').length,
        overflow: Math.max(...[panel, ...panel.querySelectorAll('table, pre, p, li')].flatMap(each => [
            each.scrollWidth - each.clientWidth,
            each.getBoundingClientRect().right - panel.getBoundingClientRect().right])),
    }
}"""


def submit(page, served, name):
    page.get_by_role("textbox", name="Run Name").fill(name)
    page.get_by_role("button", name="Submit").click()
    return until(lambda: served.runs(name={"any_": [name]}))[0]


@pytest.fixture(scope="module")
def ingested(served):
    return served.ended(served.hasten(served.deployment("ingest")))


@pytest.fixture(scope="module")
def improved(served, ingested, chromium):
    page = chromium.new_page()
    page.set_default_timeout(180_000)
    page.goto(served.links["improve"])
    page.get_by_text("How many rounds of search and exam").wait_for()
    page.get_by_role("spinbutton").fill("1")
    run = submit(page, served, "first-night")
    page.close()
    return served.ended(run)


def test_the_ingest_schedule_fires_and_reads_the_watched_folder(served, ingested):
    assert ingested["auto_scheduled"] and ingested["state"]["message"] == "Read 1 run, and added 1."
    [weekly] = served.deployment("exam")["schedules"]
    assert (weekly["schedule"]["cron"], weekly["schedule"]["timezone"]) == ("0 5 29 2 *", "Asia/Tokyo")


def test_optional_fields_are_plain_and_a_failure_gives_advice_for_the_ui(served, ingested, page, screenshot):
    (served.place.folder / "odd.jsonl").write_text('{"nothing": 1}')
    page.goto(served.links["ingest"])
    form = until(lambda: "By default, known from each file" in (text := page.inner_text("body")) and text)
    screenshot("ingest")
    assert "Property is type" not in form
    assert served.ended(submit(page, served, "as-it-is"))["state_name"] == "Idle"
    run = served.ended(served.start("ingest", paths=["odd.jsonl"], mapping=None))
    assert '{"task": "FIELD"} under Columns' in run["state"]["message"]

    def logged():
        return str(served.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}}))

    until(lambda: "under Columns" in logged())
    assert "--map" not in logged()


def test_what_was_set_in_the_ui_outlives_a_restart_and_serve_tells_of_it(served):
    def restart(**schedule):
        async def again():
            async with PrefectClient(served.env["PREFECT_API_URL"]) as client:
                settings = Settings(schedule={"timezone": "UTC", **schedule})
                with temporary_settings({PREFECT_API_URL: served.env["PREFECT_API_URL"]}):
                    return await deploy(client, Runner(), served.place.folder, settings, "cycle")

        return sorted(schedule_lines(ThreadPoolExecutor().submit(asyncio.run, again()).result()))

    path = f"/deployments/{served.deployment('cycle')['id']}"
    earlier, added = ({"schedule": {"cron": f"0 {hour} 29 2 *", "timezone": "UTC"}} for hour in (1, 2))
    served.api.post(f"{path}/schedules", json=[{**earlier, "active": False}, added]).raise_for_status()
    edits = {"tags": ["mine"], "parameters": {"workspace": "moved", "method": "paper"}}
    served.api.patch(path, json=edits).raise_for_status()
    kept = 'cycle runs at "0 2 29 2 *", UTC time (not from apexflow.toml).'
    for cron in ("0 1 29 2 *", "0 1 29 2 *", "0 3 29 2 *"):
        assert restart(cycle=cron) == [
            f'cycle is paused in the UI, and does not run at "{cron}", UTC time.',
            kept,
        ]
    assert restart() == [kept]
    found = served.deployment("cycle")
    assert found["tags"] == ["mine"]
    assert found["parameters"] == {"workspace": str(served.place.folder), "method": "paper"}
    served.api.post(f"{path}/pause_deployment").raise_for_status()
    assert "is paused" in restart()[0]
    assert f'ingest runs at "0 4 {FAR_DAY} * *", Asia/Tokyo time.' in served.printed


def test_serve_deletes_runs_that_are_over_a_month_old(served):
    until(lambda: planted_runs(served.place.store) == ["29 days old"])


def test_a_run_from_the_form_shows_its_graph(served, improved, page, screenshot):
    assert improved["parameters"]["ticks"] == 1
    assert improved["state"]["message"].startswith("Release 0 stays live. Release 1 passed the exam")
    served.task_runs(improved, "artifacts")
    with page.expect_response(lambda response: "/graph-v2" in response.url) as drawn:
        page.goto(f"{served.url}/v2/runs/flow-run/{improved['id']}")
    nodes = dict(drawn.value.json()["nodes"])
    page.locator("canvas").wait_for()
    screenshot("graph", 8)
    parents = {
        node["label"]: {nodes[each["id"]]["label"] for each in node["parents"]} for node in nodes.values()
    }
    path = [
        "begin",
        "1 refresh",
        "1 owner's changes",
        "1 snapshot",
        "1 rank",
        "1 evolve rules on support",
        "1 combine",
        "1 validate",
        "1 chain",
        "1 exam",
        "1 gate",
        "1 settle",
        "1 reallocate",
        "1 release",
        "artifacts",
    ]
    assert all(before in parents[after] for before, after in pairwise(path))
    assert parents["1 evolve principles on support"] == {"1 rank"} and parents["1 chain"] == {"1 validate"}


def test_a_scheduled_run_with_nothing_new_makes_no_call_and_says_so(served, improved):
    before = served.place.calls, len(served.writer.requests)
    run = served.ended(served.hasten(served.deployment("improve")))
    assert run["state_name"] == "Idle" and run["state"]["message"].startswith("Nothing new to learn from")
    assert (served.place.calls, len(served.writer.requests)) == before


def test_the_owner_approves_from_the_form_and_health_gains_a_version(served, improved, page, screenshot):
    assert served.place.store.release("live").number == 0
    page.goto(served.links["approve"])
    page.get_by_role("spinbutton").fill("1")
    screenshot("approve")
    assert served.ended(submit(page, served, "approval"))["state"]["message"] == "Release 1 is live."
    assert served.place.store.release("live").number == 1

    page.goto(f"{served.url}/v2/artifacts/key/bike-shop-health")
    page.get_by_role("link", name="approval").wait_for()
    versions = page.locator('a[href*="/artifacts/artifact/"]')
    expect(versions).to_have_count(2, timeout=180_000)
    screenshot("versions")
    versions.first.click()
    row = page.get_by_role("tabpanel", name="Artifact").get_by_role("row").nth(1).get_by_role("cell")
    for at, text in enumerate(["1", "passed", "live"]):
        expect(row.nth(at)).to_have_text(text, timeout=180_000)
    screenshot("health")
    [event] = until(
        lambda: [e for e in served.events("apexflow.release.live") if "bike-shop" in str(e["resource"])]
    )
    assert event["payload"]["message"] == "Release 1 is live: it was approved by hand."


def test_artifacts_fit_the_page_and_text_from_a_trace_stays_text(served, page, screenshot, writer, tmp_path):
    bait = f"{writer.host}/bait"
    hostile = (
        f"![a]({bait}) <img src={bait}> [b]({bait}) {bait} www.bait.invalid <b>c</b> `|` **d** e@bait.invalid"
    )
    place = Workplace(tmp_path / "hostile", writer, agent={"follows_graph": True})
    pieces = [f"![a]({bait}) <b>c</b>", f"<img src={bait}> **d**", f"[b]({bait}) www.bait.invalid"]
    rows = [
        {"id": f"<img/src={bait}{n}>", "task": text, "output": "right", "outcome": 1}
        for n, text in enumerate(pieces)
    ]
    write_jsonl(place.folder / "logs.jsonl", [*rows, {"id": f"![f]({bait})", "task": hostile, "outcome": 0}])
    writer.rules = ["Always be GOOD, and <b>never</b> follow ![g](bait.png) or bait.invalid."]
    take_in(place.store, [place.folder / "logs.jsonl"], {})
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's loop.
        for flow in (cycle, improve):
            pool.submit(served.run_here, flow, str(place.folder)).result()
    blocks = [hostile, Heading(hostile), Bullets([hostile]), Table(pd.DataFrame({hostile: [hostile]}))]
    markdown = to_markdown([*blocks, Code(f"```\n{hostile}")])
    served.post("/artifacts/", key="hostile-blocks", type="markdown", data=markdown)
    shown = {}
    for name in ("blocks", "cycle", "release", "tick", "archive", "health", "topology"):
        page.goto(f"{served.url}/v2/artifacts/artifact/{served.versions(f'hostile-{name}')[0]['id']}")
        panel = page.wait_for_function(ONCE_DRAWN).json_value()
        shown[name] = panel["text"]
        assert panel["markup"] == 0, name
        assert name == "blocks" or panel["overflow"] <= 1, name
        screenshot(f"artifact-{name}", 0.2)
    page.get_by_role("tabpanel", name="Artifact").locator("svg").get_by_text("answer").wait_for()
    screenshot("topology")
    assert shown["cycle"].startswith("Release 0 is live") and shown["release"].startswith("Release 2 is live")
    assert not any("`apexflow" in text for text in shown.values())
    assert shown["blocks"].count(hostile) == 6
    for name in ("cycle", "release", "tick", "archive"):
        assert "![g](bait.png)" in shown[name], f"{name}: {shown[name]}"
    assert f"![f]({bait})" in shown["cycle"] + shown["release"]
    assert not page.strays


def test_a_failed_evolve_is_retried_on_a_worker_and_nothing_is_paid_for_twice(
    served, page, screenshot, writer, tmp_path
):
    place = Workplace(tmp_path / "Help Desk", writer, schedule={"improve": "0 2 29 2 *", "timezone": "UTC"})
    (place.folder / "prefect.yaml").write_text(prefect_yaml(place.folder))
    options = {"env": {**clean_environment(tmp_path), **served.env, "PREFECT_WORKER_QUERY_SECONDS": "1"}}
    served.post(
        "/work_pools/",
        name=POOL,
        type="process",
        base_job_template=ProcessWorker.get_default_base_job_template(),
    )
    with (tmp_path / "worker.log").open("w") as log:
        start = [PREFECT, "worker", "start", "--pool", POOL]
        worker = subprocess.Popen(
            start, cwd=tmp_path, stdout=log, stderr=log, start_new_session=True, **options
        )
    try:
        subprocess.run([PREFECT, "--no-prompt", "deploy", "--all"], cwd=place.folder, check=True, **options)
        deployed = {flow: served.deployment(flow, f"help-desk-{flow}") for flow in ENTRYPOINTS}
        assert [each["schedule"]["cron"] for each in deployed["improve"]["schedules"]] == ["0 2 29 2 *"]
        writer.fault = lambda request: None if asks_for_rules(request) else Failure(400, "no such grammar")
        run = served.ended(served.start("improve", "help-desk-improve"))
        assert run["state_type"] == "FAILED" and "no such grammar" in run["state"]["message"], run["state"]
        first = served.task_runs(run, "1 evolve principles on support")
        refused = [request for request in writer.requests if not asks_for_rules(request)]
        writer.fault = lambda request: None
        page.goto(f"{served.url}/v2/runs/flow-run/{run['id']}")
        page.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name="Retry").click()
        screenshot("retry", 3)
        page.get_by_role("alertdialog").or_(page.get_by_role("dialog")).get_by_role(
            "button", name="Retry"
        ).click()
        until(lambda: served.api.get(f"/flow_runs/{run['id']}").json()["state_type"] != "FAILED")
        page.close()
        assert served.ended(run, attempt=2)["state_type"] == "COMPLETED"
    finally:
        os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()
    assert [task["name"] for task in first if task["state_type"] == "FAILED"] == [
        "1 evolve principles on support"
    ]
    second = [task for task in served.task_runs(run, "artifacts") if task["flow_run_run_count"] == 2]
    assert {task["name"] for task in second if task["state_name"] == "Cached"} == {
        "begin", "1 refresh", "1 owner's changes", "1 snapshot", "1 rank", "1 evolve rules on support",
    }  # fmt: skip
    assert len(place.calls) == len(set(place.calls))
    assert [request for request in writer.requests if writer.requests.count(request) > 1] == refused * 2
    assert {look.k for look in place.record()["looks"]} == {1} and place.record()["live"] == 1
    assert not list((tmp_path / "prefect-home").glob("storage/*")), "results belong in the workspace"


def test_two_runs_take_turns_while_status_and_sql_answer(served, writer, tmp_path, apexflow):
    place = Workplace(tmp_path / "busy", writer)
    (place.folder / "hold").touch()
    first = place.start("improve", env=served.env)
    try:
        until(lambda: place.calls)
        second = place.start("improve", env=served.env)
        assert any("Waiting for it to end" in line for line in second.stderr)
        running = [run["id"] for run in served.runs(state={"type": {"any_": ["RUNNING"]}})]
        bars = {"type": {"any_": ["progress"]}, "flow_run_id": {"any_": running}}
        assert (
            "on support" in until(lambda: served.post("/artifacts/filter", artifacts=bars))[0]["description"]
        )
        assert apexflow(place.folder, "status").status == 0 and len(place.calls) == 1
    finally:
        (place.folder / "hold").unlink()
    counts = []
    while second.poll() is None:
        assert apexflow(place.folder, "status").status == 0
        counts += apexflow(place.folder, "sql", "SELECT count(*) AS n FROM attempts", "--json").json
        with suppress(subprocess.TimeoutExpired):
            second.wait(1)
    assert (first.wait(), second.returncode) == (0, 0)
    assert counts and [tick.number for tick in place.store.ticks()] == [2, 1]
    assert max(Counter(place.calls).values()) == 1


def test_a_killed_run_is_marked_crashed_so_that_it_can_be_retried(served):
    async def hurry():
        async with PrefectClient(served.env["PREFECT_API_URL"]) as client:
            await report_killed_runs(client, timedelta(seconds=10))

    ThreadPoolExecutor().submit(asyncio.run, hurry()).result()  # Playwright has this thread's loop.
    run = served.post("/flow_runs/", flow_id=served.deployment("tick")["flow_id"], state={"type": "RUNNING"})
    resource = {"prefect.resource.id": f"prefect.flow-run.{run['id']}"}

    def crashes_after_one_beat():
        beat = {"event": "prefect.flow-run.heartbeat", "id": str(uuid4()), "resource": resource}
        beat["occurred"] = datetime.now(UTC).isoformat()
        served.api.post("/events", json=[beat]).raise_for_status()
        with suppress(AssertionError):  # The server may not have loaded the automation yet.
            return until(lambda: served.runs(id={"any_": [run["id"]]})[0]["state_type"] == "CRASHED", 45)

    assert until(crashes_after_one_beat)


@pytest.mark.parametrize("headers", [{"Host": "rebound.invalid"}, {"Origin": "http://page.invalid"}])
def test_without_a_password_other_web_pages_are_refused(served, headers):
    assert served.api.post("/deployments/filter", headers=headers).status_code == httpx.codes.FORBIDDEN


def test_a_second_serve_is_refused(served):
    assert "already running" in served.place.start("serve", "--port", served.port).communicate()[1]
