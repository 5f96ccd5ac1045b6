"""The steps that an outer round adds to its ticks."""

from apexflow.core.records import Recursion
from apexflow.loop.run import Run
from apexflow.report.ticks import policy_page
from apexflow.tasks.artifacts import add_artifact
from apexflow.tasks.step import step
from apexflow.tuning import recursive
from apexflow.tuning.problems import Effort

begin = step("begin rounds", "begin")(recursive.open_recursion)


@step("policy", "{recursion.span.last} policy")
def policy(run: Run, recursion: Recursion, stopped: str | None) -> Recursion:
    ended = recursive.policy_round(run, recursion, stopped, Effort())
    add_artifact(run.store, "policy", policy_page(ended.rounds))
    return ended
