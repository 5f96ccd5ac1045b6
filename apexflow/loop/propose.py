"""A slot's candidates, from the same layers that the cycle uses."""

from collections.abc import Iterator, Mapping, Sequence

from apexflow.core.changes import ENTRY_NAMES, add_entries
from apexflow.core.entry import Entry
from apexflow.core.errors import InputError
from apexflow.core.evidence import Evidence, ProposeRequest
from apexflow.core.examples import Example, Examples
from apexflow.core.profile import Entries, Profile
from apexflow.core.render import added_tokens
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.slots.examples.choosing import POOL, covering, finds_answers, gather, retrievals
from apexflow.slots.topology.graphs import equip, neighbours, structural_score
from apexflow.slots.writing.filter import Proposal
from apexflow.slots.writing.principles import propose_principles
from apexflow.slots.writing.rules import propose_rules

LOGGED = 40
WRITER_CALLS = 1
"""A writer's call takes as long as dozens of the agent's, so one call gives all of an attempt's entries."""


def candidates(brief: Evidence) -> list[Profile]:
    """Distinct, within the prompt's cap, and the most promising first."""
    make = _entries if brief.slot in ENTRY_NAMES else _examples if brief.slot == "examples" else _graphs
    cap = max(brief.token_cap, added_tokens(brief.parent))
    distinct: dict[str, Profile] = {}
    for profile in make(brief):
        if added_tokens(profile) <= cap:
            distinct.setdefault(profile.value_id(brief.slot), profile)
    return [profile for key, profile in distinct.items() if key != brief.parent.value_id(brief.slot)]


def _entries(brief: Evidence) -> Iterator[Profile]:
    """The new entries together, each alone, and the profile without one of those it holds."""
    held: Entries = getattr(brief.parent, brief.slot)
    known = {entry.id for entry in held}
    staged = [each for each in getattr(brief.staged or brief.parent, brief.slot) if each.id not in known]
    for new in (staged, _write(brief, [*held, *staged])):
        for entries in (tuple(new), *((entry,) for entry in new)):
            yield add_entries(brief.parent, brief.slot, entries, brief.token_cap)
    if held:
        retired = held[brief.seed % len(held)]
        yield brief.parent.with_value(brief.slot, tuple(entry for entry in held if entry != retired))


def _write(brief: Evidence, held: Sequence[Entry]) -> Sequence[Entry]:
    if brief.propose:
        return _ask_caller(brief, held)
    proposal = _ask_writer(brief, held)
    brief.dropped.extend(proposal.dropped)
    return proposal.entries


def _ask_writer(brief: Evidence, held: Sequence[Entry]) -> Proposal:
    assert brief.writer
    failed = [run for run in brief.runs if (run.outcome or 0) < FAILURE_BELOW]
    prompt, rejected, seed = brief.parent.prompt, brief.rejected, brief.seed
    if brief.slot == "harness":
        failures = [*failed, *_logged(brief.pool.failures(LOGGED, seed))]
        return propose_rules(
            failures, brief.pool.good_runs(failures), brief.writer,
            prompt=prompt, held=held, rejected=rejected, seed=seed, max_calls=WRITER_CALLS,
        )  # fmt: skip
    successes = [
        *(run for run in brief.runs if run not in failed),
        *_logged(brief.pool.successes(LOGGED, seed)),
    ]
    return propose_principles(
        successes,
        brief.writer,
        prompt=prompt,
        held=held,
        rejected=rejected,
        seed=seed,
        max_calls=WRITER_CALLS,
    )


def _ask_caller(brief: Evidence, held: Sequence[Entry]) -> list[Entry]:
    assert brief.propose
    request = ProposeRequest(
        brief.slot, brief.domain, [e.text for e in held], brief.seed, brief.runs, brief.rejected
    )
    texts = brief.propose(request) or ()
    if isinstance(texts, str | Mapping) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"For {brief.slot!r}, `propose` must return a list of texts, not {texts!r:.80}.")
    return [Entry(text=text) for text in texts]


def _logged(traces: Sequence[Trace]) -> list[Trace]:
    """Our own older runs are left out: they show what earlier profiles did."""
    return [trace for trace in traces if trace.source != "self"]


def _pool(brief: Evidence) -> tuple[Example, ...]:
    traces = brief.pool.answered(POOL, 0)
    return tuple(gather(brief.train, traces, brief.contracts.get(brief.domain), brief.token_cap))


def _examples(brief: Evidence) -> Iterator[Profile]:
    held, own = brief.parent.examples, _pool(brief)
    room = brief.token_cap - added_tokens(brief.parent.with_value("examples", Examples()))
    fixed = (*_of_others(held.fixed, brief), *covering(own, room // 2, brief.seed))
    near = retrievals((*_of_others(held.pool, brief), *own), room, by_answer=brief.format_version > 1)
    # Fixed examples are quicker, since a server reuses them, so they lead unless nearness is seen to tell.
    place = len(near) if near and finds_answers(near[0]) else 0
    values = [
        *([brief.staged.examples] if brief.staged and brief.staged.examples != Examples() else []),
        *near[:place],
        Examples(fixed=fixed),
        *near[place:],
        *(Examples(**dict(each) | {"fixed": fixed}) for each in near[:1]),
    ]
    return (brief.parent.with_value("examples", value) for value in values)


def _graphs(brief: Evidence) -> Iterator[Profile]:
    """A staged graph first, then the fewest nodes. The structural score only orders graphs of one size."""
    held = brief.parent.topology
    pool = (*_of_others(held.cases.pool, brief), *_pool(brief))
    cases = next(iter(retrievals(pool, brief.token_cap, by_answer=brief.format_version > 1)), Examples())
    graphs = sorted(
        neighbours(held, has_contract=brief.domain in brief.contracts, has_cases=bool(pool)),
        key=lambda graph: (len(graph.nodes), len(graph.loops), -structural_score(graph)),
    )
    for graph in [brief.staged.topology, *graphs] if brief.staged else graphs:
        yield brief.parent.with_value("topology", equip(graph, brief.contracts, cases))


def _of_others(examples: Sequence[Example], brief: Evidence) -> list[Example]:
    return [example for example in examples if example.domain not in (None, brief.domain)]
