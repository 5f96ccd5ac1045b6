"""The step that stores logs."""

from apexflow.tasks.step import step
from apexflow.traces import intake

take_in = step("ingest", "ingest")(intake.take_in)
