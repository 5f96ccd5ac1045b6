"""L1: rules, drawn from failed runs."""

from collections.abc import Iterable
from dataclasses import replace

from apexflow.core.evidence import Evidence, Method
from apexflow.core.examples import Entries
from apexflow.core.trace import Trace
from apexflow.slots.entries import Change, EntrySlot

CYCLE_CALLS = 2
"""The second is made only if there are failures that the first had no room for."""


class RulesSlot(EntrySlot):
    name, noun, place = "rules", "rule", 10
    key, teaches = "harness", True

    def write(self, evidence: Evidence) -> Iterable[Change]:
        from apexflow.slots.writing.changes import ask_for_rules
        from apexflow.slots.writing.table import ask_for_table

        return list(ask_for_table(evidence)) or ask_for_rules(evidence)

    def draft(self, evidence: Evidence) -> Entries:
        from apexflow.slots.writing.changes import ask_for_rules
        from apexflow.slots.writing.paper import paper_rules

        if evidence.method is Method.PAPER:
            return self.changed(self.new_among(paper_rules(evidence), evidence), evidence)
        seen: list[Trace] = []
        for _ in range(CYCLE_CALLS):
            value = self.changed(self.new_among(ask_for_rules(evidence, seen), evidence), evidence)
            evidence = replace(evidence, parent=evidence.parent.with_value(self.name, value))
        return value


SLOT = RulesSlot()
