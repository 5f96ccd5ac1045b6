"""What a cycle found."""

from apexflow.layers.cycle import CycleReport
from apexflow.report.page import Bullets, Heading, Page, count
from apexflow.report.releases import source_line


def cycle_page(report: CycleReport) -> Page:
    lines = [
        *(source_line("rule", entry) for entry in report.rules),
        *(source_line("principle", entry) for entry in report.principles),
        *(change.removeprefix("~ ") for change in report.changes if change.startswith("~")),
    ]
    return [
        Heading(f"The cycle staged release {report.release}"),
        f"It drew on {count(report.traces, 'trace')}, with {count(report.failures, 'recorded failure')}.",
        Bullets(lines) if lines else "It found nothing to change.",
        *report.dropped,
        f"H: {report.health:.3f}. Score: not measured.",
        f"Nothing here has been tested. `apexflow improve` tests each part on your tasks; "
        f"`apexflow approve {report.release}` puts it live as it is.",
    ]
