"""The steps that store logs."""

from apexflow.loop import intake
from apexflow.runtime import watch
from apexflow.tasks.step import step

take_in = step("ingest", "ingest")(intake.take_in)
take_in_watched = step("ingest-watched", "ingest watched folders")(watch.take_in_watched)
