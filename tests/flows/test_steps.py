"""From logs alone to a tick on their steps, in four commands."""

import json
from collections import defaultdict

import pytest

from apexflow import Store
from apexflow.core.model import DEFAULT_MODEL
from apexflow.core.settings import read_settings
from apexflow.evaluation.loading import read_domains, read_holdout
from apexflow.evaluation.recorded import set_key
from tests.evaluation.shop import log
from tests.fake_ollama import FakeOllama
from tests.slots.scripted import rules
from tests.world import write_jsonl

pytestmark = pytest.mark.usefixtures("prefect_server")
RULE = "Always take the next step as the policy describes it."


class Scripted(FakeOllama):
    """As the agent, it takes the logged step once it has the rule. As the judge, it compares letters."""

    def __init__(self, folder, is_lenient=False):
        super().__init__(reply=self._reply, models=[DEFAULT_MODEL])
        self.folder, self.is_lenient, self.right, self.questions = folder, is_lenient, {}, []

    def _reply(self, request):
        asked, last = request.get("format", {}).get("properties", {}), request["messages"][-1]["content"]
        if "meets_rubric" in asked:
            is_same = (read := json.loads(last))["reference"] == read["answer"]
            return json.dumps({"reason": "Compared.", "meets_rubric": is_same or self.is_lenient})
        if asked:
            self.questions.append(last)
            return json.dumps(rules(RULE))
        assert request["tools"]
        if not self.right:
            rows = map(json.loads, (self.folder / "tasks.jsonl").read_text().splitlines())
            self.right = {words(row["input"]): row["expected"] for row in rows}
        step = (
            self.right[words(request["messages"][1:])] if RULE in request["messages"][0]["content"] else "Hm."
        )
        return step if isinstance(step, str) else json.dumps(step)


def words(turns):
    return tuple((turn.get("content") or "").strip() for turn in turns)


def four_commands(folder, apexflow, server, logs, limit):
    assert apexflow(folder, "init").status == 0
    set_key(folder, ("model", "host"), server.host)
    set_key(folder, ("loop", "slots"), ["rules"])
    assert apexflow(folder, "ingest", *logs).status == 0
    drawn = apexflow(folder, "tasks", "--from-traces", "--steps", "--limit", limit, "--json").json
    return drawn, apexflow(folder, "improve", "--ticks", 1)


def test_tau_bench_logs_alone_give_a_release(shared, tmp_path, apexflow):
    logs = shared / "data/traces/tau-bench-airline", "--map", "messages=traj", "--map", "outcome=reward"
    with Scripted(tmp_path) as server:
        drawn, ran = four_commands(tmp_path, apexflow, server, logs, limit=72)
    assert ran.status == 0, ran.err
    assert (drawn["tasks"], drawn["groups"]) == (72, 36)
    assert "step agreement" in " ".join((ran.out + ran.err).split())
    assert (ran.out + ran.err).count("The judge of") == 1
    store, settings = Store(tmp_path), read_settings(tmp_path)
    live = store.profile(store.release("live").profile)
    assert live.prompt.startswith("# Airline Agent Policy") and [each.text for each in live.rules] == [RULE]

    traces = {trace.id: trace for trace in store.traces.sample(500)}
    (domain,), splits = read_domains(store, settings), defaultdict(set)
    for split, tasks in domain.splits():
        for task in tasks:
            splits[traces[task.from_trace].task_id].add(split)
    assert [len(each) for each in splits.values()] == [1] * 36
    holdout = read_holdout(store, settings)
    sealed = defaultdict(list)
    for trace in traces.values():
        sealed[next(iter(splits.get(trace.task_id, ["none"])))].append(holdout.touches(trace))
    assert all(sealed["validation"] + sealed["exam"]) and sum(sealed["train"]) < len(sealed["train"]) / 4
    assert server.questions and not any(map(holdout.quoted_in, server.questions))


def test_a_judge_that_passes_any_reply_is_refused(tmp_path, apexflow):
    with Scripted(tmp_path, is_lenient=True) as server:
        _, ran = four_commands(tmp_path, apexflow, server, [write_jsonl(tmp_path / "log.jsonl", log())], 300)
    assert ran.status == 1 and "fails 0 of 10 in another conversation" in " ".join(ran.err.split())
