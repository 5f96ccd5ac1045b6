"""The gate composes the checks' statuses. It runs nothing, and all but a clear pass holds a value back."""

from collections.abc import Mapping
from enum import StrEnum

from apexflow.core.values import Value

CHECKS = ("exam", "audit", "tournament", "red_team", "chain")


class Decision(StrEnum):
    PASS = "pass"
    FLAG = "flag"
    DEMOTE = "demote"


WORDS = {
    **dict.fromkeys(["passed", "pass", "verified", "ok", "adopt", "adopted", "trusted"], Decision.PASS),
    **dict.fromkeys(
        ["demoted", "demote", "fail", "failed", "reject", "rejected", "untrusted"], Decision.DEMOTE
    ),
}


class Admission(Value):
    verdict: Decision
    checks: dict[str, Decision]
    decided_by: list[str]
    examined: bool


def compose(statuses: Mapping[str, object]) -> Admission:
    """A status of None is a check that was not consulted."""
    checks = {
        name: WORDS.get(str(statuses[name]).strip().lower(), Decision.FLAG)
        for name in dict.fromkeys([*CHECKS, *statuses])
        if statuses.get(name) is not None
    }
    verdict = next(
        (worst for worst in (Decision.DEMOTE, Decision.FLAG) if worst in checks.values()), Decision.PASS
    )
    decided_by = [name for name, check in checks.items() if check is verdict]
    return Admission(verdict=verdict, checks=checks, decided_by=decided_by, examined=bool(checks))
