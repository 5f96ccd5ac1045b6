"""Chooses examples, from training tasks with an answer and from successful or corrected runs."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from heapq import nlargest
from itertools import accumulate, chain, product, zip_longest
from statistics import fmean

from pydantic import JsonValue

from apexflow.core.attachments import LABEL, names_a_file
from apexflow.core.chat import NOTE
from apexflow.core.contract import Contract
from apexflow.core.evidence import Evidence
from apexflow.core.examples import EMBEDDER_FORMAT, Example, Examples, Source
from apexflow.core.redaction import marks_in, redact
from apexflow.core.render import example_tokens, input_turns
from apexflow.core.scan import is_clean
from apexflow.core.settings import Settings
from apexflow.core.similarity import PAIR, Index
from apexflow.core.task import Task
from apexflow.core.tools import Tool, fields_of
from apexflow.core.trace import Trace
from apexflow.core.values import input_hash, normalise
from apexflow.evaluation.drawing import looked_up, rests_on_a_tool, runs_behind
from apexflow.evaluation.scorers.tool_calls import calls_in
from apexflow.models.embedder import embed, pinned
from apexflow.slots.examples.variables import may_tell_a_value, tells_a_value
from apexflow.store.store import Store

POOL = 1000
NEAREST = (3, 6)
MOST_FIXED = 16
FIXED_WITHOUT_LABELS = 6
PROBED = 100
BEATS_CHANCE = 0.1
NEARLY_ALL = 0.9


def gather(
    tasks: Sequence[Task],
    traces: Iterable[Trace],
    contract: Contract | None,
    token_cap: int,
    barred: Set[str] = frozenset(),
) -> list[Example]:
    """Redacted, since one customer's words end up in another's chat. Tasks come before traces.
    `barred` are hashes of inputs."""
    examples: dict[str, Example] = {}
    unfit = {
        key for task in tasks if not _is_one_text(task) for key in (task.trace_hash, input_hash(task.text))
    }
    given = (example for task in tasks if _is_one_text(task) for example in _from_task(task))
    for example in chain(given, (_from_trace(trace) for trace in traces if trace.input_hash not in unfit)):
        if example and example.source.input_hash not in barred and _is_fit(example, contract, token_cap):
            examples.setdefault(example.source.input_hash, example)
        if len(examples) == POOL:
            break
    return list(examples.values())


def pool_of(evidence: Evidence) -> list[Example]:
    traces = logged_answers(evidence, 0)
    contract = evidence.contracts.get(evidence.domain)
    drawn = runs_behind(evidence.train, evidence.pool)
    unfit = {trace.input_hash for trace in drawn if may_tell_a_value(trace, evidence)}
    personal = (task for task in evidence.train if unfit.intersection(task.logged_as))
    barred = {input_hash(task.text) for task in (*looked_up(evidence.train, drawn), *personal)}
    pool = gather(evidence.train, traces, contract, evidence.token_cap, barred)
    return _without_few_long(without_calls(pool, evidence.tools), evidence)


def logged_answers(evidence: Evidence, seed: int) -> list[Trace]:
    """Without a later turn of a chat, whose reply rests on the turns before it."""
    shown = {each.input for each in evidence.parent.all_examples()}
    return [
        each
        for each in evidence.pool.answered(POOL, seed)
        if shown.issuperset(each.earlier_requests) and not may_tell_a_value(each, evidence)
    ]


def without_calls(pool: list[Example], tools: Iterable[Tool]) -> list[Example]:
    """An example is text. A model that is given tools would learn to write its calls out in its reply,
    where no tool runs."""
    names = {fields_of(tool).get("name") for tool in tools}
    return [each for each in pool if not (names and names & {call.name for call in calls_in(each.output)})]


def _without_few_long(pool: list[Example], evidence: Evidence) -> list[Example]:
    """There must be room for the longest, so a few long ones would leave every request fewer examples."""
    room, few = room_for_examples(evidence), NEAREST[0]
    if sum(nlargest(few, map(example_tokens, pool))) <= room:
        return pool
    short = [each for each in pool if example_tokens(each) <= room // few]
    return short if len(short) >= NEARLY_ALL * len(pool) else pool


def room_for_examples(evidence: Evidence) -> int:
    return evidence.token_cap - evidence.parent.with_value("examples", Examples()).added_tokens


def of_others(examples: Sequence[Example], evidence: Evidence) -> list[Example]:
    """Those of other domains, which an attempt on this one leaves as they are."""
    return [example for example in examples if example.domain in evidence.other_domains]


def check_embedder(store: Store, settings: Settings) -> None:
    """Downloads and tries the owner's embedder, before any call is paid for."""
    if name := settings.loop.embedder:
        store.need_format(EMBEDDER_FORMAT, settings.production.format, "`embedder` under [loop]")
        embed(pinned(name), "")


def nearest_allowed(pool: Sequence[Example], token_cap: int, evidence: Evidence) -> list[Examples]:
    """In the ways that production's readers know."""
    version = evidence.format_version
    return retrievals(
        pool, token_cap, by_answer=version > 1, embedder=evidence.embedder, by_pairs=version > 2
    )


def retrievals(
    pool: Sequence[Example], token_cap: int, *, by_answer: bool, embedder: str = "", by_pairs: bool = False
) -> list[Examples]:
    """A few of the nearest, and more of them, as far as they fit."""
    sizes = accumulate(sorted(map(example_tokens, pool), reverse=True))
    if not (most := sum(size <= token_cap for size in sizes)):
        return []
    plain = Examples(pool=tuple(pool), nearest=1, by_pairs=by_pairs and has_pairs(pool))
    way = _best_way(plain, by_answer, embedder and pinned(embedder))
    few, *more = sorted({count if most == len(pool) else min(count, most) for count in NEAREST})
    # By meaning and answer, all examples have one answer. More are of use only if they give a choice.
    mixed = way.but(by_answer=False) if way.embedder else way
    return [way.but(nearest=few), *(mixed.but(nearest=count) for count in more)]


def has_pairs(pool: Sequence[Example]) -> bool:
    return any(PAIR.search(each.input) for each in pool)


def _best_way(plain: Examples, by_answer: bool, embedder: str) -> Examples:
    """The way to tell what is near that finds the right answer most often, and of equals the simplest.
    Where nothing repeats, nothing can be counted, and the owner's embedder is used."""
    if not (kind := what_repeats(plain.pool)):
        return plain.but(embedder=embedder)
    grouping = dict.fromkeys((False, by_answer and kind is normalise))  # It groups whole answers.
    ways = product(dict.fromkeys(("", embedder)), grouping)
    return max((plain.but(embedder=e, by_answer=g) for e, g in ways), key=lambda way: _hits(way, kind))


def finds_answers(examples: Examples) -> bool:
    """Whether the nearest example has a task's answer clearly more often than the commonest answer would.
    Calls seldom repeat with all their arguments, so it is enough that it calls the same tools."""
    commonest = max(Counter(_tools_or_text(each.output) for each in examples.pool).values())
    chance = commonest / len(examples.pool)
    return _hits(examples, _tools_or_text) > min(chance + BEATS_CHANCE, 1 - BEATS_CHANCE)


def _tools_or_text(answer: str) -> str:
    return " ".join(sorted(call.name for call in calls_in(answer) if call.name)) or normalise(answer)


def _hits(examples: Examples, compared: Callable[[str], str]) -> float:
    """The share of the pool whose nearest other example has the same answer. It costs no call."""

    def hit(example: Example) -> bool:
        nearest = examples.choose(example.input, embed, held_out=True)[-1:]
        return [compared(each.output) for each in nearest] == [compared(example.output)]

    return fmean(map(hit, examples.pool[:: math.ceil(len(examples.pool) / PROBED)]))


def what_repeats(examples: Sequence[Example]) -> Callable[[str], str] | None:
    """What sorts the examples into kinds: their whole answer, or else which of several tools they call."""
    for kind, fewest in ((normalise, 1), (_tools_or_text, 2)):
        if fewest <= len({kind(each.output) for each in examples}) <= len(examples) / 2:
            return kind
    return None


def covering(examples: Sequence[Example], token_cap: int, seed: int) -> tuple[Example, ...]:
    """The most typical example of each answer or tool in turn or, if none repeats, ones unlike the rest."""
    if not examples:
        return ()
    if kind := what_repeats(examples):
        alike: defaultdict[str, list[Example]] = defaultdict(list)
        for example in examples:
            alike[kind(example.output)].append(example)
        groups = sorted(alike.values(), key=len, reverse=True)[:MOST_FIXED]
        turns = [each for each in chain.from_iterable(zip_longest(*map(_typical_first, groups))) if each]
        ranked = turns[: MOST_FIXED // len(groups) * len(groups)]
    else:
        ranked = _unlike(examples, seed)
    chosen: list[Example] = []
    for each in ranked:
        if sum(map(example_tokens, (*chosen, each))) <= token_cap:
            chosen.append(each)
    random.Random(seed).shuffle(chosen)
    return tuple(chosen)


def _typical_first(group: Sequence[Example]) -> list[Example]:
    index = Index([example.input for example in group[:50]])
    return sorted(group[:50], key=lambda example: -round(sum(index.similarities(example.input)), 9))


def _unlike(examples: Sequence[Example], seed: int) -> list[Example]:
    index = Index([example.input for example in examples])
    chosen = [seed % len(examples)]
    nearness = [0.0] * len(examples)
    while len(chosen) < min(FIXED_WITHOUT_LABELS, len(examples)):
        nearness = list(map(max, nearness, index.similarities(examples[chosen[-1]].input)))
        chosen.append(min((at for at in range(len(examples)) if at not in chosen), key=nearness.__getitem__))
    return [examples[at] for at in chosen]


def _is_one_text(task: Task) -> bool:
    """An example is one turn of text: without its image or its variables, it would teach the wrong thing."""
    fields: JsonValue = [task.variables, task.input if isinstance(task.input, dict) else None]
    return not (
        input_turns(task.input)[1:] or task.is_more_than_words or names_a_file(fields) or tells_a_value(task)
    )


def _from_task(task: Task) -> Iterator[Example]:
    """One for each accepted answer, of which the first that is fit is taken."""
    source = Source.of(task)
    for answer in filter(None, task.answers):
        yield Example(input=redact(task.text), output=redact(answer), source=source, domain=task.domain)


def _from_trace(trace: Trace) -> Example | None:
    """None for a longer chat or for one step of it, whose reply rests on other turns."""
    if trace.has_follow_up or trace.step_group:
        return None
    has_variables = trace.source == "self" and any(step.role == NOTE for step in trace.messages[:1])
    if has_variables or LABEL.search(trace.task) or rests_on_a_tool(trace):
        return None
    source = Source(trace=trace.id, input_hash=trace.input_hash)
    answer = trace.expected or trace.output or ""
    return Example(input=trace.task, output=answer, source=source, domain=trace.domain)


def _is_fit(example: Example, contract: Contract | None, token_cap: int) -> bool:
    return (
        example_tokens(example) <= token_cap // 2
        and not (contract and contract.breach(example.output))
        and is_clean(example.text)
        and not marks_in(example.output, beyond=example.input)
    )
