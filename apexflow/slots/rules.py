"""L1: rules, drawn from failed runs."""

from collections.abc import Sequence

from apexflow.core.evidence import Evidence, Method
from apexflow.core.examples import Entries, Entry
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.slots.entries import LOGGED, EntrySlot, logged

FAILURES, CYCLE_CALLS = 200, 3


class RulesSlot(EntrySlot):
    name, noun, place = "rules", "rule", 10
    key = "harness"

    def write(self, evidence: Evidence, current: Sequence[Entry]) -> Entries:
        failed = [run for run in evidence.runs if (run.outcome or 0) < FAILURE_BELOW]
        return _ask(evidence, [*failed, *logged(evidence.pool.failures(LOGGED, evidence.seed))], current, 1)

    def draft(self, evidence: Evidence) -> Entries:
        pool, as_paper = evidence.pool, evidence.method is Method.PAPER
        failures = pool.paper_failures() if as_paper else pool.failures(FAILURES, evidence.seed)
        return _ask(evidence, failures, evidence.parent.value(self.name), CYCLE_CALLS)


def _ask(evidence: Evidence, failures: Sequence[Trace], current: Sequence[Entry], calls: int) -> Entries:
    from apexflow.slots.writing.rules import propose_rules

    assert evidence.writer
    good_runs = [] if evidence.method is Method.PAPER else evidence.pool.good_runs(failures)
    proposal = propose_rules(
        failures, good_runs, evidence.writer,
        prompt=evidence.parent.prompt, held=current, rejected=evidence.rejected,
        method=evidence.method, seed=evidence.seed, max_calls=calls,
    )  # fmt: skip
    evidence.dropped.extend(proposal.dropped)
    return proposal.entries


SLOT = RulesSlot()
