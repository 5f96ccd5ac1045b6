"""Steps that move the live pointer."""

from apexflow.releases import moves
from apexflow.tasks.step import step

approve = step("approve", "approve")(moves.approve)
rollback = step("rollback", "roll back")(moves.rollback)
