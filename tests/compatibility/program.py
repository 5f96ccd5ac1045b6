"""A program that uses every public name and documented field of the released versions, by their old names.

It ran unchanged on each of them. So add to it, and change nothing that is here.
"""

import json

from apexflow import (
    Problem,
    ReallocationPolicy,
    SelfImproveConfig,
    Spec,
    Store,
    admit_record,
    exam_archive,
    health_score,
    load,
    meta_run,
    portfolio_evolve,
    portfolio_report,
    rank_slots,
    recursive_self_improve,
    self_improve,
    snapshot,
)

RULE = "End with an exclamation mark."


def main(folder):
    """Returns what the calls gave, as JSON."""
    given = with_tasks(folder / "tasks") | with_problems(folder / "problems")
    return {name: json.loads(value.model_dump_json()) for name, value in given.items()}


def agent(request):
    assert {"task", "system_prompt", "messages", "topology", "seed", "evaluation"} <= request.keys()
    text = request["task"]["input"]
    return {"output": f"{text}!" if RULE in request["system_prompt"] else text}


def tasks(first):
    return [{"input": f"order {n}", "expected": f"order {n}!"} for n in range(first, first + 40)]


def config(*splits):
    return SelfImproveConfig(
        agent=agent, prompt="Repeat the order.", scorer="exact", domains={"orders": splits},
        slots=["harness"], ticks=1, top_k=1, budget=600, explore=1, floor=0.5, min_samples=2,
        grow=0.5, shrink=0.5, min_exam=None, auto_release=True, seed=0, max_minutes=60, prompt_tokens=500,
    )  # fmt: skip


def with_tasks(folder):
    store, asked, shown = Store(folder), [], []

    def propose(request):
        asked.append(request)
        return [RULE] if request.slot == "harness" else []

    def statuses(profile):
        shown.append(profile)
        return {"mine": "passed" if [entry.text for entry in profile.harness] == [RULE] else "demoted"}

    report = self_improve(store, config(tasks(0), tasks(100)), propose=propose)
    request, (tick,) = asked[0], report.ticks
    assert (request.domain, list(request.value), list(request.rejected)) == ("orders", [], [])
    assert isinstance(request.seed, int) and request.traces[0].task.startswith("order")
    assert (tick.number, tick.targets, tick.verdicts) == (1, ["harness"], {"harness/orders": "adopt"})
    assert tick.why.keys() == tick.budget_after.keys() == {"harness"}
    assert (tick.unexamined, tick.gate, tick.release, tick.live) == (["harness/orders"], "pass", None, 0)
    gain = tick.attempts[0].gain
    assert gain.low <= gain.points == tick.gains["harness/orders"] == report.total_gain <= gain.high
    assert report.cost == tick.cost > 0 and (report.stopped, report.out_of_time) == (None, False)

    examined = exam_archive(store, config(tasks(0), tasks(100), tasks(200)), statuses=statuses)
    assert (examined.releases, examined.live) == ([1], 1)
    rings = {ring.name: ring.status for ring in examined.ticks[0].rings}
    assert rings["exam"] == rings["red_team"] == rings["chain"] == rings["caller's mine"] == "passed"
    profile, dumped = shown[-1], shown[-1].model_dump()
    assert (profile.prompt, profile.principles, profile.examples.fixed) == ("Repeat the order.", (), ())
    assert (dumped["harness"][0]["text"], dumped["principles"]) == (RULE, ())
    assert dumped["examples"]["pool"] == () and dumped["topology"]["stages"] == profile.topology.stages
    assert profile.model_dump(include={"harness"}).keys() == {"harness"}

    live = load(folder)
    served = live.render("order 7", key="customer", domain="orders")
    assert (served["release"], served["evaluation"], served["output_schema"]) == (1, False, None)
    assert (served["domain"], agent(served)["output"]) == ("orders", "order 7!")
    assert live.record(served, "order 7!", outcome=1, expected="order 7!", actions="", lesson="", files=[])

    evidence, portfolio = snapshot(store), portfolio_report(store)
    row = evidence.slots["harness"]
    assert (row.slot, row.samples, row.passed, row.flagged, row.demoted) == ("harness", 1, 1, 0, 0)
    assert row.return_per_cost > 0 and evidence.leaderboard["orders"]
    assert (evidence.attempts, evidence.adopted) == (1, 1) and portfolio.budgets.keys() == {"harness"}
    ranked = rank_slots(
        evidence, ["harness", "examples"], k=1, floor=0.5, min_samples=2, explore=1, rotation=0
    )
    assert ranked == rank_slots(evidence) == ["harness"]
    stored = store.sql("SELECT slot, stamp FROM attempts")
    assert stored.to_dict("records") == [{"slot": "harness", "stamp": "passed"}]
    assert store.sql("SELECT text FROM apex_harness WHERE live")["text"].tolist() == [RULE]

    admitted = admit_record(exam="passed", audit="flagged")
    assert (admitted.verdict, admitted.decided_by, admitted.examined) == ("flag", ["audit"], True)
    assert admitted.checks == {"exam": "pass", "audit": "flag"}
    assert round(health_score(rules=3, principles=0, topology_score=0.9), 3) == 0.57
    try:
        self_improve(store, config(tasks(0), tasks(0)), propose=propose)
    except ValueError:
        return {"report": report, "examined": examined, "profile": profile, "snapshot": evidence,
                "portfolio": portfolio, "admitted": admitted}  # fmt: skip
    raise AssertionError("Splits that overlap raise a ValueError.")


def problems(split):
    def problem(n):
        return Problem(f"{split} {n}", lambda value, seed: min(value["passages"] / (4 + n % 3), 1))

    return [problem(n) for n in range(9)]


def one_more(request):
    assert (request.slot, request.bounds) == ("retrieval", {"passages": (1, 20)}) and request.tried
    return [{"passages": request.value["passages"] + 1}]


def with_problems(folder):
    spec = Spec({"passages": (2, 1, 20)}, whole=["passages"], propose=one_more, domains=["manuals"])
    splits, shown = [problems(split) for split in ("train", "validation", "exam")], []
    own = SelfImproveConfig(
        specs={"retrieval": spec}, domains={"manuals": splits}, ticks=1, config={"rounds": 2},
        seeds=(0, 1), val_seeds=(2, 3),
        reallocation=ReallocationPolicy(floor=0.4, grow=0.5, shrink=0.5, min_samples=2),
    )  # fmt: skip
    tuned = self_improve(folder, own, statuses=lambda value: shown.append(value) or {})
    (tick,) = tuned.ticks
    assert tick.numbers == {"retrieval": {"passages": 4}} == {shown[0].slot: shown[0].numbers}
    assert [each.stamp for each in tick.judged] == ["passed"]

    found = meta_run(*splits[:2], slot="retrieval", spec=spec, initial_state={"passages": 3}, rounds=1)
    assert found.verdict == "adopt" and found.gain.points > 0
    cold = portfolio_evolve(
        Store(folder), incumbent=ReallocationPolicy(), seeds=(0,), val_seeds=(1,), rounds=1
    )
    assert cold.verdict == "reject" and cold.reason
    rounds = recursive_self_improve(
        Store(folder), own, policy_propose=lambda request: [], outer_rounds=1, policy_kwargs={"rounds": 1}
    )
    assert (rounds.policy.floor, rounds.total_policy_gain) == (0.4, 0) and rounds.total_gain > 0
    assert [each.verdict for each in rounds.rounds] == ["reject"]
    return {"tuned": tuned, "value": shown[0], "found": found, "cold": cold, "rounds": rounds}
