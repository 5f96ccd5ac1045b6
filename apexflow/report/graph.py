"""A release's workflow graph, for an agent that runs it."""

from apexflow.core.errors import InputError
from apexflow.core.records import Release
from apexflow.core.settings import read_settings
from apexflow.core.topology import FREE, Node, Topology
from apexflow.releases.serving import BUILT_IN
from apexflow.report.page import Bullets, Code, Heading, Page
from apexflow.store.store import Store

NOT_RUN = (
    "Your agent takes its own steps, so no graph applies to it. "
    "Only the built-in agent runs one, or an agent with `follows_graph = true`."
)


def runs_graph(store: Store, release: Release) -> bool:
    return release.agent.startswith(BUILT_IN) or _follows_graph(store)


def _follows_graph(store: Store) -> bool:
    try:
        return read_settings(store.workspace).agent.follows_graph
    except InputError:
        return False


def left_to_production(store: Store, release: Release) -> str:
    """Of a graph that was tested with the built-in agent, which production does not run."""
    graph = store.profile(release.profile).setup.topology
    further = [str(node) for node in graph.nodes if node not in (*FREE, Node.CODE)]
    if graph.loops:
        further.append("a second try")
    if not (further and release.agent.startswith(BUILT_IN)) or _follows_graph(store):
        return ""
    return (
        f"Release {release.number} was tested with further model calls ({', '.join(further)}), which "
        "`render` does not make. Make them in production and set `follows_graph = true` under [agent], "
        'or else roll back and leave "topology" out of `slots`.'
    )


def jobs(graph: Topology) -> dict[Node, str]:
    """The nodes have the paper's names, which are those of a coding agent."""
    return {
        Node.INTAKE: "restates the request",
        Node.DISPATCH: "sorts the request",
        Node.RESEARCH: "finds similar cases",
        Node.PLAN: "thinks first",
        Node.CODE: "writes the answer",
        Node.REVIEW: "rereads the answer",
        Node.VERIFY: "holds it to its form" if graph.holds_output else "checks its form",
        Node.SUMMARIZE: "gives the final answer",
    }


def topology_page(store: Store, release: Release) -> Page:
    if not runs_graph(store, release):
        return [NOT_RUN]
    graph = store.profile(release.profile).setup.topology
    is_live = release == store.release("live")
    steps = zip((("task",), *graph.stages), (*graph.stages, ("answer",)), strict=True)
    edges = [f"{source} --> {target}" for before, after in steps for source in before for target in after]
    edges += [f"{loop.source} -. failed .-> {loop.target}" for loop in graph.loops]
    return [
        Heading(f"The steps of release {release.number}" + ("" if is_live else ", which is not live")),
        Code("\n    ".join(["flowchart LR", "task([task])", "answer([answer])", *edges]), "mermaid"),
        Bullets([f"{node} {jobs(graph)[node]}" for node in dict.fromkeys(graph.nodes)]),
    ]
