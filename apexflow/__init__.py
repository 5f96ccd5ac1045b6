"""Keeps an AI agent improving from its own traces, and releases only what it can prove.

The names here are all that is public. Each is imported on first use, so that production pays for none.
"""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import apexflow.slots  # noqa: F401  (No profile can be read until the slots are registered.)

if TYPE_CHECKING:
    from apexflow.loop.budget import ReallocationPolicy as ReallocationPolicy
    from apexflow.loop.rank import rank_slots as rank_slots
    from apexflow.releases.client import load as load
    from apexflow.report.views import QueryStore as Store  # noqa: F401
    from apexflow.runtime.api import admit_record as admit_record
    from apexflow.runtime.api import exam_archive as exam_archive
    from apexflow.runtime.api import portfolio_evolve as portfolio_evolve
    from apexflow.runtime.api import portfolio_report as portfolio_report
    from apexflow.runtime.api import recursive_self_improve as recursive_self_improve
    from apexflow.runtime.api import self_improve as self_improve
    from apexflow.runtime.api import snapshot as snapshot
    from apexflow.runtime.opening import SelfImproveConfig as SelfImproveConfig
    from apexflow.slots.health import health_score as health_score
    from apexflow.tuning.problems import Problem as Problem
    from apexflow.tuning.search import meta_run as meta_run
    from apexflow.tuning.spec import Spec as Spec

# Type checkers need the imports above to be written out, so they are also the table that is used here.
_HOMES = {
    name.asname: (str(line.module), name.name)
    for line in ast.walk(ast.parse(Path(__file__).read_bytes()))
    if isinstance(line, ast.ImportFrom)
    for name in line.names
    if name.asname
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'apexflow' has no attribute {name!r}")
    module, own_name = _HOMES[name]
    return getattr(importlib.import_module(module), own_name)
