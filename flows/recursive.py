"""(ticks → policy round) for each outer round, with the adopted policy carried forward."""

from typing import Annotated

from apexflow.flows.tick import Ticks
from apexflow.flows.workflow import Workspace, labelled, workflow
from apexflow.loop.trail import RecursiveReport
from apexflow.runtime.dask import spread
from apexflow.runtime.idle import open_and_note
from apexflow.store.store import Store
from apexflow.tasks.step import Tasks, patiently
from apexflow.tuning.problems import Effort
from apexflow.tuning.recursive import run_rounds

OuterRounds = Annotated[int, labelled("Outer rounds", "Each runs its ticks, and then a policy round.", ge=1)]


@workflow("recursive")
def recursive(workspace: Workspace, outer_rounds: OuterRounds = 2, ticks: Ticks = None) -> RecursiveReport:
    """`improve` in rounds, with a search for a better rule to move the budget by after each."""
    store = Store(workspace)
    with patiently(lambda: open_and_note(store, ticks)) as run, spread(run) as on_workers:
        return run_rounds(on_workers, outer_rounds, Tasks(store), Effort())
