"""[schedule]: when runs start by themselves, and where the agent runs."""

from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import Field, StrictInt, field_validator

from apexflow.core.values import Section

MOST_WORKERS = 64


class ScheduleSettings(Section):
    watch: tuple[str, ...] = ()
    """Folders or files of logs."""
    map: dict[str, str] = Field(default_factory=dict)
    format: str | None = None
    ingest: str | None = "*/15 * * * *"
    cycle: str | None = None
    improve: str | None = None
    exam: str | None = None
    timezone: str | None = None
    dask: Annotated[StrictInt | str | None, Field(union_mode="left_to_right")] = None
    """A number of local workers, or a scheduler's address."""

    @field_validator("watch", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given

    @field_validator("ingest", "cycle", "improve", "exam")
    @classmethod
    def _is_cron(cls, given: str) -> str | None:
        from cronsim import CronSim, CronSimError

        if not (fields := given.split()):
            return None
        try:
            CronSim(given, datetime.now(UTC))
            # Tools disagree on whether a sixth field is the first or the last.
            problem = "" if len(fields) == 5 else "wrong number of fields"
        except CronSimError as error:
            problem = str(error).lower()
        if problem:
            raise ValueError(
                f"{given!r} is not a cron schedule ({problem}). Give minute, hour, day, month and weekday, "
                'such as "0 2 * * *" for 02:00 every night'
            )
        return " ".join(fields)

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, given: str) -> str:
        if given not in available_timezones():
            raise ValueError(f'{given!r} is not a time zone. Give a name such as "Europe/Berlin" or "UTC"')
        return given

    @field_validator("dask")
    @classmethod
    def _names_workers(cls, given: int | str) -> int | str:
        if not (1 <= given <= MOST_WORKERS if isinstance(given, int) else ":" in given):
            raise ValueError(
                f"give a number of workers from 1 to {MOST_WORKERS}, "
                'or a scheduler\'s address such as "tcp://10.0.0.5:8786"'
            )
        return given
