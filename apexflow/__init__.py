"""Keeps an AI agent improving from its own traces, and releases only what it can prove.

The names here are all that is public. Each is imported on first use, so that production pays for none.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apexflow.layers.health import health_score as health_score
    from apexflow.loop.budget import ReallocationPolicy as ReallocationPolicy
    from apexflow.loop.config import SelfImproveConfig as SelfImproveConfig
    from apexflow.loop.improve import admit_record as admit_record
    from apexflow.loop.improve import exam_archive as exam_archive
    from apexflow.loop.improve import self_improve as self_improve
    from apexflow.loop.rank import rank_slots as rank_slots
    from apexflow.loop.snapshot import snapshot as snapshot
    from apexflow.meta.portfolio import portfolio_evolve as portfolio_evolve
    from apexflow.meta.portfolio import portfolio_report as portfolio_report
    from apexflow.meta.problems import Problem as Problem
    from apexflow.meta.recursive import recursive_self_improve as recursive_self_improve
    from apexflow.meta.search import meta_run as meta_run
    from apexflow.meta.spec import Spec as Spec
    from apexflow.production.client import load as load
    from apexflow.store.store import Store as Store

_HOMES = {
    "Problem": "meta.problems",
    "ReallocationPolicy": "loop.budget",
    "SelfImproveConfig": "loop.config",
    "Spec": "meta.spec",
    "Store": "store.store",
    "admit_record": "loop.improve",
    "exam_archive": "loop.improve",
    "health_score": "layers.health",
    "load": "production.client",
    "meta_run": "meta.search",
    "portfolio_evolve": "meta.portfolio",
    "portfolio_report": "meta.portfolio",
    "rank_slots": "loop.rank",
    "recursive_self_improve": "meta.recursive",
    "self_improve": "loop.improve",
    "snapshot": "loop.snapshot",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'apexflow' has no attribute {name!r}")
    return getattr(importlib.import_module(f"apexflow.{_HOMES[name]}"), name)
