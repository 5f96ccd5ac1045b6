"""L3: workflow graphs, their structural score, and their mutations."""

from collections.abc import Iterator, Mapping

from apexflow.core.contract import Contract
from apexflow.core.examples import Examples
from apexflow.core.topology import CHECKS, LoopBack, Node, Topology

GENERATIONS, PARENTS, CHILDREN = 3, 2, 2
MOST_NODES = 8

BASELINE = Topology(
    stages=((Node.PLAN,), (Node.CODE,), (Node.REVIEW,)), loops=(LoopBack(source=Node.REVIEW),)
)
PARALLEL_REVIEW = Topology(stages=((Node.PLAN,), (Node.CODE,), (Node.REVIEW, Node.VERIFY)))
DISPATCH_FIRST = Topology(stages=((Node.DISPATCH,), (Node.CODE,), (Node.REVIEW,)))


def structural_score(graph: Topology) -> float:
    """The paper's score. It counts parts, and says nothing of whether they help."""
    hundredths = (
        50
        + 10 * (Node.REVIEW in graph.nodes)
        + 10 * (Node.VERIFY in graph.nodes)
        + 5 * (Node.RESEARCH in graph.nodes)
        + 15 * bool(graph.loops)
        + 5 * any(len(stage) > 1 for stage in graph.stages)
        - 10 * (len(graph.nodes) > MOST_NODES)
    )
    return hundredths / 100


def add_node(graph: Topology) -> Topology:
    """Research before plan."""
    return with_node(graph, Node.RESEARCH)


def add_routing(graph: Topology) -> Topology:
    """A failed review loops back. Where it already does, so does a failed verify."""
    looped = {loop.source for loop in graph.loops}
    source = next((check for check in CHECKS if check in graph.nodes and check not in looped), None)
    return with_loop(graph, source) if source else graph


def insert_verify(graph: Topology) -> Topology:
    """After code."""
    return with_node(graph, Node.VERIFY)


def add_dispatch(graph: Topology) -> Topology:
    """The kind of request is named before any work on it."""
    return with_node(graph, Node.DISPATCH)


def add_intake(graph: Topology) -> Topology:
    """The request is restated before all else."""
    return with_node(graph, Node.INTAKE)


MUTATIONS = (insert_verify, add_node, add_routing, add_intake, add_dispatch)
ORDER = (*list(Node)[: list(Node).index(Node.CODE) + 1], Node.VERIFY, Node.REVIEW, Node.SUMMARIZE)


def explore() -> list[Topology]:
    """The paper's search, in which the best two graphs have two new children each. The baseline is its
    first generation, and the three graphs that its table names join the second."""
    named = (add_node(insert_verify(BASELINE)), PARALLEL_REVIEW, DISPATCH_FIRST)
    population = [BASELINE]
    for _ in range(GENERATIONS - 1):
        for parent in sorted(population, key=structural_score, reverse=True)[:PARENTS]:
            children = (mutate(parent) for mutate in MUTATIONS)
            population += [child for child in children if child not in population][:CHILDREN]
        population += [graph for graph in named if graph not in population]
    return population


def evolve_structure() -> Topology:
    """Of equals the earliest, which has the fewest parts."""
    return max(explore(), key=structural_score)


def with_node(graph: Topology, node: Node) -> Topology:
    if node in graph.nodes:
        return graph
    at = sum(ORDER.index(stage[0]) < ORDER.index(node) for stage in graph.stages)
    return _changed(graph, stages=(*graph.stages[:at], (node,), *graph.stages[at:]))


def with_loop(graph: Topology, source: Node) -> Topology:
    if any(loop.source is source for loop in graph.loops):
        return graph
    return _changed(graph, loops=(*graph.loops, LoopBack(source=source)))


def without_node(graph: Topology, node: Node) -> Topology:
    stages = (tuple(each for each in stage if each is not node) for stage in graph.stages)
    loops = tuple(loop for loop in graph.loops if node not in (loop.source, loop.target))
    return _changed(graph, stages=tuple(filter(None, stages)), loops=loops)


def side_by_side(graph: Topology, first: Node, second: Node) -> Topology:
    """Puts `second` in the stage of `first`, so that neither sees what the other found."""
    stages = (
        (*stage, second) if first in stage else tuple(each for each in stage if each is not second)
        for stage in graph.stages
    )
    return _changed(graph, stages=tuple(filter(None, stages)))


def equip(graph: Topology, contracts: Mapping[str, Contract], cases: Examples) -> Topology:
    """Gives `verify` its contracts and `research` its cases, and keeps neither where nothing reads it."""
    return _changed(
        graph,
        contracts=dict(contracts) if Node.VERIFY in graph.nodes else {},
        cases=cases if Node.RESEARCH in graph.nodes else Examples(),
    )


def neighbours(graph: Topology, *, has_contract: bool, has_cases: bool, turn: int = 0) -> Iterator[Topology]:
    """The graphs one step away that could behave differently. `plan`, `dispatch` and `intake` each spend
    a call on a note before the answer. They take turns, so that a race pays for only one of them."""
    yield graph
    if has_contract:
        yield _changed(
            insert_verify(graph), loops=tuple(x for x in graph.loops if x.source is not Node.VERIFY)
        )
        yield with_loop(insert_verify(graph), Node.VERIFY)
    if has_cases:
        yield add_node(graph)
    noted = (with_node(graph, Node.PLAN), add_dispatch(graph), add_intake(graph))
    if untried := [each for each in noted if each != graph]:
        yield untried[turn % len(untried)]
    yield with_loop(with_node(graph, Node.REVIEW), Node.REVIEW)
    if Node.PLAN in graph.nodes:
        yield with_node(graph, Node.SUMMARIZE)
    checks = [] if graph.holds_output else [(Node.VERIFY, Node.REVIEW)]
    for first, second in [(Node.RESEARCH, Node.PLAN), *checks]:
        if {first, second} <= set(graph.nodes) and graph.stage_of(first) != graph.stage_of(second):
            yield side_by_side(graph, first, second)
    yield from (without_node(graph, node) for node in graph.nodes if node is not Node.CODE)


def _changed(graph: Topology, **fields: object) -> Topology:
    return Topology.model_validate({name: getattr(graph, name) for name in Topology.model_fields} | fields)
