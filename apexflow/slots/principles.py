"""L2: principles, drawn from successful runs."""

from collections.abc import Sequence

from apexflow.core.evidence import Evidence, Method
from apexflow.core.examples import Entries, Entry
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.slots.entries import LOGGED, EntrySlot, logged

SUCCESSES, CYCLE_CALLS = 100, 2


class PrinciplesSlot(EntrySlot):
    name, noun, place = "principles", "principle", 20

    def write(self, evidence: Evidence, current: Sequence[Entry]) -> Entries:
        passed = [run for run in evidence.runs if (run.outcome or 0) >= FAILURE_BELOW]
        return _ask(evidence, [*passed, *logged(evidence.pool.successes(LOGGED, evidence.seed))], current, 1)

    def draft(self, evidence: Evidence) -> Entries:
        pool, as_paper = evidence.pool, evidence.method is Method.PAPER
        successes = pool.paper_successes() if as_paper else pool.successes(SUCCESSES, evidence.seed)
        return _ask(evidence, successes, evidence.parent.value(self.name), CYCLE_CALLS)


def _ask(evidence: Evidence, successes: Sequence[Trace], current: Sequence[Entry], calls: int) -> Entries:
    from apexflow.slots.writing.principles import propose_principles

    assert evidence.writer
    proposal = propose_principles(
        successes, evidence.writer, prompt=evidence.parent.prompt, held=current, rejected=evidence.rejected,
        method=evidence.method, seed=evidence.seed, max_calls=calls,
    )  # fmt: skip
    evidence.dropped.extend(proposal.dropped)
    return proposal.entries


SLOT = PrinciplesSlot()
