"""What a cycle found."""

from collections.abc import Sequence

from apexflow.core.values import count
from apexflow.loop.cycle import CycleReport
from apexflow.report.page import Bullets, Heading, Page
from apexflow.report.releases import health_line, source_line
from apexflow.report.summary import in_words
from apexflow.slots.failures.modes import FailureMode, Trend
from apexflow.slots.topology import SLOT as TOPOLOGY

MODES_SHOWN = 8
GRAPH = f"~ {TOPOLOGY.name}: "
GRAPH_NOTE = (
    "It also holds a graph of steps, which comes from the APEX paper's scores and not from your traces: {}. "
    "There, `code` means writing the answer. An agent of your own ignores it, unless it has `follows_graph`."
)


def cycle_page(report: CycleReport) -> Page:
    entries = (*report.rules, *report.principles)
    graphs = [change.removeprefix(GRAPH) for change in report.changes if change.startswith(GRAPH)]
    others = [c for c in report.changes if not (c.startswith(GRAPH) or any(e.shown in c for e in entries))]
    lines = [
        *(source_line("New rule", entry) for entry in report.rules),
        *(source_line("New principle", entry) for entry in report.principles),
        *in_words(others),
    ]
    return [
        Heading(f"What the cycle staged as release {report.release}"),
        f"It drew on {count(report.traces, 'trace')}, with {count(report.failures, 'recorded failure')}.",
        Bullets(lines) if lines else "It found nothing in them to change.",
        *(GRAPH_NOTE.format(graph) for graph in graphs),
        *report.dropped,
        health_line(report.health, None),
        *_modes(report.modes),
    ]


def _modes(modes: Sequence[FailureMode]) -> Page:
    page: Page = [Heading("How the agent fails")] if modes else []
    for mode in modes[:MODES_SHOWN]:
        facts = [
            f"{'about ' if mode.estimated else ''}{count(mode.size, 'run')}",
            *([f"{mode.inferred:,} of them only inferred to have failed"] if mode.inferred else []),
            *([] if mode.trend is Trend.UNKNOWN else [mode.trend.value]),
        ]
        page += [f"{mode.name} ({', '.join(facts)})", Bullets([*map(str, mode.examples)])]
    if modes[MODES_SHOWN:]:
        page.append(f'{count(len(modes) - MODES_SHOWN, "more group")}: apexflow sql "FROM failure_modes"')
    return page
