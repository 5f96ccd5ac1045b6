"""L3: the agent's workflow graph."""

from collections.abc import Callable
from dataclasses import replace

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Example, Examples, Learned
from apexflow.core.render import Setup
from apexflow.core.settings import Settings
from apexflow.core.slot import Slot
from apexflow.core.texts import Texts
from apexflow.core.topology import Topology
from apexflow.slots.topology.graphs import equip, evolve_structure, neighbours, structural_score


class TopologySlot(Slot[Topology]):
    name, place, kind, default = "topology", 40, Topology, Topology()

    def apply(self, value: Topology, setup: Setup) -> Setup:
        return replace(setup, topology=value)

    def propose(self, evidence: Evidence) -> list[Topology]:
        """A staged graph first, then the fewest nodes. The structural score orders graphs of one size."""
        from apexflow.slots.examples.choosing import nearest_allowed, of_others, pool_of

        current = evidence.parent.value(self.name)
        pool = (*of_others(current.cases.pool, evidence), *pool_of(evidence))
        near = nearest_allowed(pool, evidence.token_cap, evidence)
        cases = next(iter(near), Examples())
        has_contract = evidence.domain in evidence.contracts
        graphs = sorted(
            neighbours(current, has_contract=has_contract, has_cases=bool(pool), turn=evidence.turn),
            key=lambda graph: (len(graph.nodes), len(graph.loops), -structural_score(graph)),
        )
        staged = [evidence.staged.value(self.name)] if evidence.staged else []
        equipped = [equip(graph, evidence.contracts, cases) for graph in (*staged, *graphs)]
        # A server holds a reply to a schema or lets it call a tool, so production could not send both.
        has_tools = bool(evidence.tools)
        return [each for each in equipped if not (has_tools and each.holds_output and each.contracts)]

    def draft(self, evidence: Evidence) -> Topology:
        current = evidence.parent.value(self.name)
        return equip(evolve_structure(), {} if evidence.tools else current.contracts, current.cases)

    def learned(self, value: Topology) -> tuple[Example, ...]:
        return value.cases.pool

    def keeping(self, value: Topology, wanted: Callable[[Learned], bool]) -> Topology:
        return value.model_copy(update={"cases": value.cases.keeping(wanted)})

    def describe(self, old: Topology, new: Topology) -> list[str]:
        return [f"~ topology: {new}" + (", with other contracts or cases" if str(old) == str(new) else "")]

    def format_version(self, value: Topology) -> int:
        return Setup(Texts(""), topology=value).export_version

    def why_unusable(self, settings: Settings) -> str | None:
        if settings.agent.outside is None or settings.agent.follows_graph:
            return None
        return "your agent does not say that it follows a graph. Set `follows_graph = true` under [agent]"


SLOT = TopologySlot()
