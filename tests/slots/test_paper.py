"""The figures of the APEX paper that follow from its formulas."""

import pytest

from apexflow import health_score
from apexflow.core.topology import Node, Topology
from apexflow.slots.topology.graphs import (
    BASELINE,
    add_node,
    evolve_structure,
    insert_verify,
    structural_score,
    with_loop,
)

RESEARCH_FIRST = add_node(insert_verify(BASELINE))


@pytest.mark.parametrize(
    ("graph", "score"),
    [
        (BASELINE, 0.75),
        (insert_verify(BASELINE), 0.85),
        (RESEARCH_FIRST, 0.9),
        (with_loop(RESEARCH_FIRST, Node.VERIFY), 0.9),
        (Topology(stages=[["plan"], ["code"], ["review", "verify"]]), 0.75),
        (Topology(stages=[["dispatch"], ["code"], ["review"]]), 0.6),
    ],
)
def test_the_topology_table(graph, score):
    assert structural_score(graph) == score


def test_the_search_finds_research_first():
    assert evolve_structure() == RESEARCH_FIRST
    assert RESEARCH_FIRST.nodes[0] == "research"


def test_health():
    assert health_score(3, 0, 0.9) == 0.57
    assert health_score(0, 0, 0.9) == 0.27
    assert health_score(3, 6, 0.9) == health_score(30, 60, 0.9) == 0.97
