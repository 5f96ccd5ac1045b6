"""The table of releases, and the list of attempts."""

import pandas as pd

from apexflow.releases.history import History, ReleaseStatus, exam_score, readable_profile
from apexflow.report.page import Heading, Page, Table
from apexflow.report.ticks import attempt_page
from apexflow.slots.health import health_of
from apexflow.store.store import Store

SHOWN = 100
STATUSES = {
    ReleaseStatus.BASELINE: "A baseline is your own prompt, or a change of yours.",
    ReleaseStatus.UNEXAMINED: "An unexamined release has no proof, and has never been live.",
    ReleaseStatus.APPROVED: "An approved one went live by hand, with no proof.",
}


def releases_page(store: Store, all_of: list[History], most: int = SHOWN) -> Page:
    shown = [each for each in reversed(all_of) if each.live or each.release.number >= len(all_of) - most]
    rows = [_row(store, all_of, each) for each in shown]
    notes = [note for status, note in STATUSES.items() if any(each.status is status for each in shown)]
    notes += ["A point is 0.01 of score.", "H only counts a release's parts, and says nothing of success."]
    return [Heading("Releases"), Table(pd.DataFrame(rows)), " ".join(notes)]


def _row(store: Store, all_of: list[History], each: History) -> dict[str, object]:
    number = each.release.number
    gain = each.release.gain
    profile = readable_profile(store, each)
    score = exam_score(all_of, number)
    return {
        "release": number,
        "status": each.status,
        "live": "live" * each.live,
        "exam score": "{:.2f} on {} tasks".format(*score) if score else "not measured",
        "gain in points": gain and f"{gain.points:+.0f} ({gain.low:+.0f} to {gain.high:+.0f})",
        "H": profile and f"{health_of(profile):.3f}",
    }


def archive_page(store: Store) -> Page:
    page: Page = []
    shown = 0
    for tick in store.ticks():
        if attempts := tick.attempts:
            page.append(Heading(f"Tick {tick.number}"))
            page += [block for each in attempts for block in attempt_page(each, each.stamp)]
            if (shown := shown + len(attempts)) >= SHOWN:
                break
    return page or ["No change has been tried on tasks yet. `apexflow improve` does that."]
