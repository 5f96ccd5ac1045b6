"""What a slot is shown in an attempt, and the candidates that it makes of that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from apexflow.core.evidence import Evidence, Propose
from apexflow.core.examples import Source, any_among
from apexflow.core.model import Model
from apexflow.core.profile import Profile
from apexflow.core.records import Attempt, Plan, Status, Verdict
from apexflow.core.slot import slot_name, slot_named
from apexflow.core.values import clip, derive_seed
from apexflow.evaluation.domain import Domain, without_copies
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.meter import MeteredModel
from apexflow.evaluation.run_traces import as_trace
from apexflow.loop.sealing import fit_for_exam, fit_to_tell
from apexflow.loop.snapshot import WINDOW, Recent, recent
from apexflow.slots.weights.teaching import Teaching
from apexflow.store.selection import TracePool
from apexflow.store.store import Store

TOO_LONG = "Each candidate would make the prompt longer than `prompt_tokens` allows."


@dataclass(frozen=True)
class Proposer:
    """All that a slot's evidence comes from, besides the tasks."""

    store: Store
    holdout: Holdout
    writer: Model | None
    propose: Propose | None
    token_cap: int
    format_version: int
    slots: Sequence[str] = ()
    models: Sequence[str] = ()
    embedder: str = ""
    teaching: Callable[..., Teaching] | None = None
    """Takes an attempt's own part of the fields."""

    def evidence(
        self,
        plan: Plan,
        slot: str,
        domains: Mapping[str, Domain],
        domain: str,
        evaluator: Evaluator,
        parent: Profile,
        watched: Sequence[Evaluation],
    ) -> Evidence:
        """Without anything that quotes a held-out task. The parent's runs are stored as traces."""
        store, holdout = self.store, self.holdout
        store.traces.add(traces := list(map(as_trace, watched)))
        seen, forgotten = recent(store), store.forgotten.hashes()
        earlier = sum((each.slot, each.domain) == (slot, domain) for each in seen.attempts)
        fresh = slot_name(slot) not in map(slot_name, store.state().staged_tried)
        staged = store.profile(plan.staged) if plan.staged and fresh else None
        is_own = parent.id == plan.start  # What was of no use to one model may be to another.
        history = _history(fit_to_tell(store, holdout, seen.attempts), seen, slot, store.state().first_tick)
        return Evidence(
            slot=slot,
            domain=domain,
            other_domains=domains.keys() - {domain},
            parent=parent,
            train=[
                task
                for task in without_copies(domains[domain].train)
                if not holdout.quoted_in("\n".join([task.described, *task.answers]))
                and not any_among([Source.of(task)], forgotten)
            ],
            contracts={
                name: each.contract
                for name, each in domains.items()
                if each.contract and (self.format_version > 1 or not each.contract.tool_call)
            },
            runs=[trace for trace in traces if not holdout.touches(trace)],
            pool=TracePool(store.traces, plan.pinned, holdout.hashes, holdout.touches, domain),
            staged=staged and fit_for_exam(store, holdout, staged, plan.live),
            rejected=plan.rejected if is_own else (),
            barred=frozenset(plan.barred),
            history=[line for line in history if is_own and not holdout.quoted_in(line)],
            turn=earlier + plan.tick // WINDOW,  # Once the window is full, `earlier` stops rising.
            token_cap=self.token_cap,
            format_version=self.format_version,
            seed=derive_seed(plan.seed, slot_named(slot).key, domain),
            writer=self.writer and MeteredModel(self.writer, evaluator.meter),
            propose=self.propose,
            models=self.models,
            embedder=self.embedder,
            train_weights=self.teaching and self.teaching(evaluator, domains, plan.pinned),
        )


def candidates(evidence: Evidence) -> list[Profile]:
    """Distinct, within the prompt's cap, and the most promising first."""
    slot, parent = evidence.slot, evidence.parent
    distinct, too_long = {parent.value_id(slot): parent}, False
    for profile in (parent.with_value(slot, value) for value in slot_named(slot).propose(evidence)):
        if profile.added_tokens <= max(evidence.token_cap, parent.added_tokens):
            distinct.setdefault(profile.value_id(slot), profile)
        else:
            too_long = True
    if too_long and len(distinct) == 1:
        evidence.dropped.append(TOO_LONG)
    return list(distinct.values())[1:]


def why_nothing(evidence: Evidence, watched: Sequence[Evaluation]) -> str:
    shown = {run.task_id for run in evidence.runs}
    failed = [each.task.id for each in watched if each.score != 1]
    if evidence.dropped:
        why = " ".join(list(dict.fromkeys(evidence.dropped))[:2]).rstrip(".")
    elif not slot_named(evidence.slot).uses_writer:
        why = "This slot has nothing to try besides what is already in use"
    elif shown.isdisjoint(failed) and not evidence.studied:
        why = (
            f"All {len(failed)} failed training runs, such as that of {clip(failed[0], 40)}, hold the "
            "words or the answer of a validation or exam task, and are kept from the writer"
        )
    elif evidence.propose:
        why = "`propose` gave no change"
    elif evidence.studied:
        why = "The writer read the runs, and had nothing to add"
    else:
        why = "The writer was not asked: no run is of the kind that this slot learns from, such as a success"
    return f"nothing new was proposed. {why}"


def _history(attempts: Sequence[Attempt], seen: Recent, slot: str, since: int) -> Iterator[str]:
    """Only the verdict and the mean gain: an attempt's own reason can quote an error on a validation task."""
    for each in attempts:
        if each.changes and slot_name(each.slot) == slot_name(slot):
            if seen.statuses.get(each.id) is Status.DEMOTED:
                outcome = "It was later found to do harm"
            elif each.verdict is Verdict.ADOPT:
                outcome = "It was kept"
            elif each.gain and each.gain.low > 0:
                outcome = "It helped, but did not fit with other changes or domains"
            else:
                outcome = "It did not clearly help"
            gain = f" ({each.gain.points:+.0f} points on other tasks)" if each.gain else ""
            when = ", before the agent or its prompt last changed" * (each.tick < since)
            yield f"{outcome}{gain}{when}: {' '.join(each.changes)}"
