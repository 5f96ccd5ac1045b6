"""What a cycle found."""

from collections.abc import Sequence

from apexflow.loop.cycle import CycleReport
from apexflow.report.page import Bullets, Heading, Page, count
from apexflow.report.releases import source_line
from apexflow.slots.failures.modes import FailureMode, Trend

MODES_SHOWN = 8


def cycle_page(report: CycleReport) -> Page:
    lines = [
        *(source_line("rule", entry) for entry in report.rules),
        *(source_line("principle", entry) for entry in report.principles),
        *(
            change.lstrip("~+ ")
            for change in report.changes
            if not any(e.shown in change for e in (*report.rules, *report.principles))
        ),
    ]
    return [
        Heading(f"The cycle staged release {report.release}"),
        f"It drew on {count(report.traces, 'trace')}, with {count(report.failures, 'recorded failure')}.",
        *_modes(report.modes),
        Heading("What it proposes"),
        Bullets(lines) if lines else "It found nothing to change.",
        *report.dropped,
        f"H: {report.health:.3f}. Score: not measured.",
        "It is now on trial in production, and takes all of the traffic if it is proved better there."
        if report.on_trial
        else f"Nothing here has been tested. `apexflow improve` tests each part on your tasks; "
        f"`apexflow approve {report.release}` puts it live as it is.",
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
        page.append(f'{count(len(modes) - MODES_SHOWN, "more mode")}: apexflow sql "FROM failure_modes"')
    return page
