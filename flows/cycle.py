"""pin traces → L1, L2 and L3 side by side → assemble → artifacts."""

from typing import Annotated

from apexflow.flows.forms import Workspace, labelled
from apexflow.flows.workflow import workflow
from apexflow.loop.cycle import CycleReport, prepare_cycle
from apexflow.slots.writing.method import Method
from apexflow.store.store import Store
from apexflow.tasks import cycle as steps
from apexflow.tasks.artifacts import publish
from apexflow.tasks.step import patiently, results

Choice = Annotated[Method, labelled("Method", "Choose paper to follow the APEX paper to the letter.")]


@workflow("cycle")
def cycle(workspace: Workspace, method: Choice = Method.DEFAULT) -> CycleReport:
    """Draws rules, principles, examples and a graph from the traces, and stages them as a release."""
    store = Store(workspace)
    with patiently(lambda: prepare_cycle(store, method)) as opened, store.one_run():
        pin = steps.pin_traces(opened)
        rules = steps.mine_rules.submit(opened, pin)
        principles = steps.distil_principles.submit(opened, pin)
        examples = steps.choose_examples.submit(opened, pin)
        graph = steps.evolve_graph.submit(opened, pin)
        report = steps.assemble(opened, pin, *results([rules, principles, examples, graph]))
        publish(store, report)
    return report
