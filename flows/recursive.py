"""(ticks → policy round) for each outer round, with the adopted policy carried forward."""

from typing import Annotated

from apexflow.flows.forms import Workspace, labelled
from apexflow.flows.tick import Ticks, ticks_of
from apexflow.flows.workflow import workflow
from apexflow.loop.trail import RecursiveReport
from apexflow.store.store import Store
from apexflow.tasks import recursive as steps
from apexflow.tasks.tick import opened
from apexflow.tuning.recursive import recursive_report, under

OuterRounds = Annotated[int, labelled("Outer rounds", "Each runs its ticks, and then a policy round.", ge=1)]


@workflow("recursive")
def recursive(workspace: Workspace, outer_rounds: OuterRounds = 2, ticks: Ticks = None) -> RecursiveReport:
    """`improve` in rounds, with a search for a better rule to move the budget by after each."""
    with opened(Store(workspace), ticks) as run:
        recursion = steps.begin(run, outer_rounds)
        while not recursion.finished:
            inner = ticks_of(under(run, recursion), recursion.span)
            if inner.out_of_time:
                break
            recursion = steps.policy(run, recursion, inner.stopped)
        return recursive_report(run.store, recursion, inner)
