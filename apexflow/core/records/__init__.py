"""What the journal holds. These are stored: a field may be added, with a default, but never changed.

Import them from here. Prefect's stored results are pickles, and older ones name this module.
"""

from apexflow.core.records.attempts import (
    Adoption,
    Adoptions,
    Attempt,
    Provenance,
    StatusChange,
    Tuned,
    Tuning,
)
from apexflow.core.records.checks import MUST_PASS, NO_LOOK, Check, Checks, Look, Saving
from apexflow.core.records.releases import Cause, Move, Origin, Release, Trial
from apexflow.core.records.ticks import Plan, Target, Tick, TickRange
from apexflow.core.records.verdicts import Gain, Numbers, Record, Status, Verdict

__all__ = [
    "MUST_PASS",
    "NO_LOOK",
    "Adoption",
    "Adoptions",
    "Attempt",
    "Cause",
    "Check",
    "Checks",
    "Gain",
    "Look",
    "Move",
    "Numbers",
    "Origin",
    "Plan",
    "Provenance",
    "Record",
    "Release",
    "Saving",
    "Status",
    "StatusChange",
    "Target",
    "Tick",
    "TickRange",
    "Trial",
    "Tuned",
    "Tuning",
    "Verdict",
]
