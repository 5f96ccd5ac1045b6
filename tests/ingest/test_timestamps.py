from datetime import UTC, datetime

import pytest

from apexflow.ingest.timestamps import AmbiguousDateError, day_first_in, read_timestamp


@pytest.mark.parametrize(
    "text",
    [
        "2025-02-01T09:30:00Z",
        "2025-02-01 10:30+01:00",
        "2025/02/01 9:30",
        "2025-02-01 09:30:00 UTC",
        "01.02.2025 09:30",
        "Feb 1, 2025 9:30 AM",
        "Sat Feb 01 2025 10:30:00 GMT+0100 (Central European Standard Time)",
        "45689,3958333333",
        "1738402200",
        "1738402200000",
        "1738402200000000000",
    ],
)
def test_every_spelling_gives_the_same_moment(text):
    assert read_timestamp(text, lambda: None) == datetime(2025, 2, 1, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2025", "day or the month first"),
        ("09:30", "not a whole date"),
        ("March 2025", "not a whole date"),
        ("456", "not a whole date"),
        ("2025-02-01 09:30 IST", "time zone IST"),
        ("0001-01-01T00:00:00Z", "too far from the present"),
    ],
)
def test_a_doubtful_time_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_timestamp(text, lambda: None)


def test_the_order_of_day_and_month_needs_dates_that_agree():
    files = [["13/02/2025"], ["02/13/2025"], ["13/02/2025", "02/13/2025"], ["2025-02-13", "01/02/2025"]]
    assert list(map(day_first_in, files)) == [True, False, None, None]


def test_a_year_of_two_digits_is_never_in_the_future():
    assert read_timestamp("13/02/25", lambda: None) == datetime(2025, 2, 13, tzinfo=UTC)
    with pytest.raises(AmbiguousDateError, match="in the future"):
        read_timestamp(f"25-03-{datetime.now(UTC).year % 100 + 2}", lambda: None)
