"""What an ingest read and stored."""

from apexflow.report.page import Page, count
from apexflow.traces.ingest import Ingested


def ingest_page(found: Ingested) -> Page:
    page: Page = [
        f"Read {count(found.read, 'run')}, with {count(found.failures, 'failure')}: "
        f"{found.added:,} added, {found.already_held:,} already held.",
        "Columns: " + ", ".join(f"{column} ← {field}" for column, field in found.fields.items()),
    ]
    if "outcome" not in found.fields:
        page.append("No outcome was found. If the logs have one, ingest them with --map outcome=FIELD.")
    if found.outcome_differs:
        page.append(
            f"{count(found.outcome_differs, 'run')} had another outcome than the one held, which stays."
        )
    if found.passed_over:
        page.append(f"Passed over, as not logs: {', '.join(found.passed_over[:10])}")
    return page
