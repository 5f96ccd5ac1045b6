"""The figures of the APEX paper that follow from its formulas."""

import re
from pathlib import Path

import pytest

from apexflow import health_score
from apexflow.core.slot import slot_named
from apexflow.core.topology import Node, Topology
from apexflow.slots.topology.graphs import (
    BASELINE,
    add_node,
    evolve_structure,
    explore,
    insert_verify,
    structural_score,
    with_loop,
)

DOCS = Path(__file__).parents[2] / "docs"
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
    assert graph in explore()


def test_ten_graphs_are_explored_and_the_manual_lists_them():
    rows = re.findall(r"^\| \d \| (.*) \| (0\.\d+) \|$", (DOCS / "reference/topology.md").read_text(), re.M)
    assert rows == [(str(each).replace("|", "\\|"), f"{structural_score(each):.2f}") for each in explore()]
    assert len(set(rows)) == 10


def test_the_search_finds_research_first():
    assert evolve_structure() == RESEARCH_FIRST
    assert RESEARCH_FIRST.nodes[0] == "research"
    assert (
        slot_named("topology").identity(RESEARCH_FIRST) == "6e92432b0e2c119763e828a4"
    )  # As released versions stored it.


def test_health():
    assert health_score(3, 0, 0.9) == 0.57
    assert health_score(0, 0, 0.9) == 0.27
    assert health_score(3, 6, 0.9) == health_score(30, 60, 0.9) == 0.97
