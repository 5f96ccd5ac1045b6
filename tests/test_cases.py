"""The reference results for ranking, the gate and budgets."""

import json

import pytest

from apexflow.core.stats.gate import compose
from apexflow.loop.budget import Line, ReallocationPolicy, reallocate
from apexflow.loop.rank import rank_slots
from apexflow.loop.snapshot import SlotEvidence, Snapshot


def cases(shared, name):
    found = json.loads((shared / "cases" / f"{name}.json").read_text())
    assert len(found) > 30
    return [(case["id"], case["input"], case["expected"]) for case in found]


def test_slot_ranking(shared):
    for name, given, expected in cases(shared, "slot_ranking"):
        evidence = Snapshot(slots={row["slot"]: SlotEvidence(**row) for row in given.pop("evidence")})
        assert rank_slots(evidence, **given) == expected["targets"], name


def test_trust_gate(shared):
    for name, given, expected in cases(shared, "trust_gate"):
        assert compose(given).model_dump(mode="json") == expected, name


def portfolio(lines, min_budget, cap, **policy):
    return reallocate([Line(**line) for line in lines], ReallocationPolicy(**policy), min_budget, cap)


def test_budget(shared):
    for name, given, expected in cases(shared, "budget"):
        if "error" in expected:
            with pytest.raises(ValueError, match="finite"):
                portfolio(**given)
            continue
        result = portfolio(**given)
        assert result.actions == expected["actions"], name
        assert result.budgets == pytest.approx(expected["budgets"], abs=1e-9), name
        assert result.total_before == pytest.approx(expected["total_before"], abs=1e-9), name
