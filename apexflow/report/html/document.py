"""Gathers a workspace's record, and fills the page with it."""

from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from apexflow.core.settings import read_settings
from apexflow.core.slot import slot_name
from apexflow.core.values import count
from apexflow.report.failures import headline
from apexflow.report.graph import jobs, runs_graph
from apexflow.report.html.budget import budget
from apexflow.report.html.failures import live_mistakes
from apexflow.report.html.releases import TrainingRuns, stories
from apexflow.report.html.sealed import Sealed, read_sealed, without_error
from apexflow.report.page import excerpt
from apexflow.report.releases import CAUSES
from apexflow.report.summary import summarise
from apexflow.report.ticks import VERDICTS, check_reason, check_status, gain_text, trend
from apexflow.slots.failures.modes import failure_modes
from apexflow.store.store import Store

MARK = "apexflow report"
"""Near the top of the page. A file that has it may be replaced."""


def document(store: Store) -> str:
    store = store.so_far()
    sealed = read_sealed(store, settings := read_settings(store.workspace))
    training = TrainingRuns(store, sealed)
    releases = stories(store, sealed, training)
    ticks = list(store.ticks())[::-1]
    live = next((story for story in releases if story.history.live), None)
    summary = summarise(store, [story.history for story in releases])
    changed = live.changes_from(releases[summary.before]) if live and summary.before is not None else []
    runs = live and runs_graph(store, live.history.release)
    graph = live.profile.setup.topology if live and live.profile else None
    return (
        _environment(sealed)
        .get_template("report.jinja")
        .render(
            mark=MARK,
            name=store.workspace.name,
            now=datetime.now(UTC),
            releases=releases,
            live=live,
            summary=summary,
            changed=changed,
            runs_graph=runs,
            graph=graph if runs and graph and len(graph.nodes) > 1 else None,
            traces=store.traces.count(logged=True),
            failures=None if sealed.unknown else failure_modes(store, sealed.holdout),
            mistakes=None if sealed.unknown else live_mistakes(store, settings, sealed, training),
            unknown=sealed.unknown,
            ticks=ticks,
            budget=budget(ticks) if ticks else None,
            causes=CAUSES,
            verdicts=VERDICTS,
        )
    )


def _environment(sealed: Sealed) -> Environment:
    """Every value is escaped, and no text quotes a sealed task, whatever a template forgets."""

    def guarded(value: Any) -> Any:
        return sealed.guard(value) if type(value) is str else value

    environment = Environment(
        loader=PackageLoader("apexflow.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=guarded,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "quote": sealed.quote,
        "excerpt": excerpt,
        "headline": headline,
        "slot": slot_name,
        "counted": count,
        "jobs": jobs,
        "trend": trend,
        "check_status": check_status,
        "check_reason": check_reason,
        "gain_text": gain_text,
        "without_error": without_error,
        "score": "{:.2f}".format,
        "points": "{:+.0f}".format,
        "percent": "{:.0%}".format,
        "thousands": "{:,.0f}".format,
        "moment": "{:%Y-%m-%d %H:%M} UTC".format,
    }
    return environment
