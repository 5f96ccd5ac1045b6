"""The steps that an outer round adds to its ticks."""

from prefect.artifacts import create_markdown_artifact

from apexflow.loop.run import Run
from apexflow.meta import recursive
from apexflow.meta.problems import Effort
from apexflow.report.markdown import to_markdown
from apexflow.report.ticks import policy_page
from apexflow.serving.deployments import slug
from apexflow.store.records import Recursion
from apexflow.tasks.step import step

begin = step("begin rounds", "begin")(recursive.open_recursion)


@step("policy", "{recursion.span.last} policy")
def policy(run: Run, recursion: Recursion, stopped: str | None) -> Recursion:
    ended = recursive.policy_round(run, recursion, stopped, Effort())
    create_markdown_artifact(
        to_markdown(policy_page(ended.rounds)),
        f"{slug(run.store.workspace)}-policy",
        "What each search for a better rule to move the budget by decided.",
    )
    return ended
