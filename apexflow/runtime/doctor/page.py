"""A diagnosis, for people."""

from apexflow.report.page import Page, count
from apexflow.runtime.doctor.checks import Diagnosis
from apexflow.runtime.doctor.outlook import MODEST_POINTS, Outlook


def doctor_page(diagnosis: Diagnosis) -> Page:
    width = max(len(check.name) for check in diagnosis.checks)
    lines: Page = [
        f"{'ok  ' if check.ok else 'FAIL'}  {check.name:<{width}}  {' '.join(check.detail.split())}"
        for check in diagnosis.checks
    ]
    if not (found := diagnosis.outlook):
        failed = sum(not check.ok for check in diagnosis.checks)
        return [
            *lines,
            "",
            f"{count(failed, 'check')} failed. Put that right, and run `apexflow doctor` again.",
        ]
    return [*lines, "", _time(found), _gain(found), "Next: `apexflow improve`."]


def _time(found: Outlook) -> str:
    return (
        f"At this pace a tick takes about {_duration(found.tick_seconds)} ({found.tick_calls:,} calls), or "
        f"{_duration(found.tick_seconds_at_most)} if it spends its whole budget. "
        "Examples lengthen the prompt, and slow a model on a CPU."
    )


def _gain(found: Outlook) -> str:
    gain = (
        f"The smallest gain that the exam's {found.exam_tasks:,} independent tasks can detect is about "
        f"{found.detectable_points:.0f} points (four times in five, if scores vary as coin flips do)."
    )
    more = f" To detect {MODEST_POINTS} points takes about {found.tasks_for_10_points:,} tasks in all."
    return gain + more if found.detectable_points > MODEST_POINTS else gain


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
