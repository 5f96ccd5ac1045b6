from dataclasses import replace

import pytest

from apexflow.core.contract import Contract
from apexflow.core.evidence import Evidence
from apexflow.core.profile import Profile
from apexflow.core.topology import Topology
from apexflow.runtime.doctor.trials import NO_TRACES
from apexflow.slots.topology import SLOT


@pytest.mark.parametrize("tools", [[], [{"name": "track"}]])
def test_no_graph_holds_the_answer_of_an_agent_with_tools(tools):
    parent, contracts = Profile(prompt="", tools=tools), {"main": Contract(choices=("yes", "no"))}
    evidence = Evidence("topology", parent, NO_TRACES, None, 2000, 0, domain="main", contracts=contracts)
    assert any(graph.holds_output for graph in SLOT.propose(evidence)) == (not tools)
    checked = parent.with_value("topology", Topology(contracts=contracts))
    assert bool(SLOT.draft(replace(evidence, parent=checked)).contracts) == (not tools)
