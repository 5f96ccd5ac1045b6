"""The gate composes the rings' statuses. It runs nothing, and all but a clear pass holds a value back."""

from collections.abc import Mapping
from enum import StrEnum

from apexflow.core.values import Value

RINGS = ("exam", "audit", "tournament", "red_team", "chain")


class Check(StrEnum):
    PASS = "pass"
    FLAG = "flag"
    DEMOTE = "demote"


WORDS = {
    **dict.fromkeys(["passed", "pass", "verified", "ok", "adopt", "adopted", "trusted"], Check.PASS),
    **dict.fromkeys(["demoted", "demote", "fail", "failed", "reject", "rejected", "untrusted"], Check.DEMOTE),
}


class Admission(Value):
    verdict: Check
    checks: dict[str, Check]
    decided_by: list[str]
    examined: bool


def compose(statuses: Mapping[str, object]) -> Admission:
    """A status of None is a ring that was not consulted."""
    checks = {
        name: WORDS.get(str(statuses[name]).strip().lower(), Check.FLAG)
        for name in dict.fromkeys([*RINGS, *statuses])
        if statuses.get(name) is not None
    }
    verdict = next((worst for worst in (Check.DEMOTE, Check.FLAG) if worst in checks.values()), Check.PASS)
    decided_by = [name for name, check in checks.items() if check is verdict]
    return Admission(verdict=verdict, checks=checks, decided_by=decided_by, examined=bool(checks))
