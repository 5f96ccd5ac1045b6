"""pin traces → a draft for each slot, side by side → assemble → artifacts."""

from functools import partial
from typing import Annotated

from apexflow.core.evidence import Method
from apexflow.flows.workflow import Workspace, labelled, workflow
from apexflow.loop.cycle import CycleReport, prepare_cycle, run_cycle
from apexflow.store.store import Store
from apexflow.tasks.step import Tasks, is_scheduled, patiently

Choice = Annotated[Method, labelled("Method", "Choose paper to follow the APEX paper to the letter.")]


@workflow("cycle")
def cycle(workspace: Workspace, method: Choice = Method.DEFAULT) -> CycleReport:
    """Draws rules, principles, examples and a graph from the traces, and stages them as a release."""
    store = Store(workspace)
    with patiently(lambda: store.in_turn(partial(prepare_cycle, store, method, is_scheduled()))) as opened:
        return run_cycle(opened, Tasks(store))
