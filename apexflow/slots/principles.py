"""L2: principles, drawn from successful runs."""

from collections.abc import Iterable

from apexflow.core.evidence import Evidence, Method
from apexflow.core.examples import Entries
from apexflow.slots.entries import Change, EntrySlot


class PrinciplesSlot(EntrySlot):
    name, noun, place = "principles", "principle", 20

    def write(self, evidence: Evidence) -> Iterable[Change]:
        from apexflow.slots.writing.changes import ask_for_principles
        from apexflow.slots.writing.paper import paper_principles

        if evidence.method is Method.PAPER:
            return paper_principles(evidence, [entry.text for entry in evidence.parent.value(self.name)])
        return ask_for_principles(evidence)

    def draft(self, evidence: Evidence) -> Entries:
        return self.changed(self.new_among(self.write(evidence), evidence), evidence)


SLOT = PrinciplesSlot()
