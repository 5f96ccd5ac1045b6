"""Answers "did my change help?" on tasks other than the exam's. It decides nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from apexflow.core.errors import InputError, OutageError
from apexflow.core.records import MUST_PASS, Gain, Status
from apexflow.core.redaction import redact
from apexflow.core.settings import Settings, read_settings
from apexflow.core.spend import DIGITS, Spend
from apexflow.core.stats.difference import Difference, careful_gain, difference, harmed_domains
from apexflow.core.stats.pairs import Pair, pair
from apexflow.core.task import Task
from apexflow.core.trace import FAILURE_BELOW
from apexflow.core.values import Value, clip, count
from apexflow.evaluation.compare import ResultsMissing, missing_note, paired
from apexflow.evaluation.domain import Domain, Unit, by_unit
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.loading import own_domains, read_splits, with_must_pass
from apexflow.evaluation.must_pass import Held, must_pass
from apexflow.evaluation.splits import record_splits
from apexflow.evaluation.unsealed import without_exam
from apexflow.releases.measure import check_results, evaluating, file_domain, searched_among
from apexflow.releases.sides import Side, read_sides
from apexflow.store.store import Store

Runs = dict[tuple[Task, int], list[Evaluation]]
"""By task and seed: A's run, and then B's."""


class Answer(Value):
    output: str
    score: float
    feedback: str | None

    @property
    def grade(self) -> int:
        """Wrong, partly right or right."""
        return (self.score >= FAILURE_BELOW) + (self.score == 1)


class Turned(Value):
    id: str
    domain: str
    input: str
    expected: str | None
    a: Answer
    b: Answer


class SideScore(Value):
    name: str
    title: str
    score: float
    tokens: float | None
    cost: float | None
    seconds: float | None
    """These three are the agent's means for one run, cached or not. None where they are not known."""


class Compared(Value):
    verdict: Difference
    gain: float
    interval: tuple[float, float]
    tasks: int
    independent: int
    """Groups and sets of near-copies count once."""
    missing: int
    """Tasks with no result on one side or both."""
    a: SideScore
    b: SideScore
    domains: dict[str, Gain]
    worse_in: tuple[str, ...]
    """Domains in which B is shown worse."""
    fixed: tuple[Turned, ...]
    broken: tuple[Turned, ...]
    notes: tuple[str, ...]


def compare(
    store: Store,
    first: str,
    second: str,
    path: Path | None = None,
    domain: str | None = None,
    repeats: int = 1,
) -> Compared:
    settings = read_settings(store.workspace)
    a, b = read_sides(store, settings, first, second)
    domains, notes = _given(store, settings, path, domain) if path else (_own(store, settings, domain), [])
    pairs, runs, held = _run(store, settings, domains, a, b, repeats)
    whole: dict[Task, list[list[Answer]]] = defaultdict(list)
    for both in (complete := [both for both in runs.values() if all(r.score is not None for r in both)]):
        whole[both[0].task].append(list(map(_answer, both)))
    seen = [_pair_of(unit, whole) for unit in by_unit(whole).values()]
    if not (gain := careful_gain(seen)):
        raise OutageError("No task has a result on both sides. Run the same command again.")
    turned = sorted(map(_turned, whole, whole.values()), key=lambda t: (-abs(t.b.score - t.a.score), t.id))
    own_units = {each.name: by_unit(t for t in whole if t.domain == each.name).values() for each in domains}
    by_domain = {name: careful_gain([_pair_of(u, whole) for u in units]) for name, units in own_units.items()}
    notes += [f"As for B, {held.reason}."] if held else []
    notes += (one_sided := list(_missing_on_one_side(runs)))
    alike = not one_sided and all(old.output == new.output for each in whole.values() for old, new in each)
    searched = not path or searched_among(store, settings, whole)
    return Compared(
        verdict=Difference.WORSE if held and held.is_broken else difference(pairs),
        gain=gain.points,
        interval=(gain.low, gain.high),
        tasks=len(whole),
        independent=gain.tasks,
        missing=len({task for task, _ in runs}) - len(whole),
        a=_side_score(first, a, gain.before, [old for old, _ in complete]),
        b=_side_score(second, b, gain.after, [new for _, new in complete]),
        domains={name: each for name, each in by_domain.items() if each},
        worse_in=tuple(harmed_domains(pairs)),
        fixed=tuple(each for each in turned if each.b.grade > each.a.grade),
        broken=tuple(each for each in turned if each.b.grade < each.a.grade),
        notes=(*dict.fromkeys(_notes(store, a, b, alike=alike, own_tasks=bool(searched))), *notes),
    )


def _own(store: Store, settings: Settings, name: str | None) -> list[Domain]:
    if name and name not in settings.domain_settings:
        raise InputError(f"There is no domain {name!r}. Give one of: {', '.join(settings.domain_settings)}.")
    domains = [replace(each, exam=()) for each in own_domains(store, settings) if name in (None, each.name)]
    if not any(each.tasks for each in domains):
        raise InputError("All of your tasks are in the exam. Add more, or give a file with --tasks.")
    return [with_must_pass(store.workspace, settings, each) for each in domains]


def _given(store: Store, settings: Settings, path: Path, name: str | None) -> tuple[list[Domain], list[str]]:
    given = file_domain(store, settings, path, name)
    kept = without_exam(given, own := list(read_splits(store, settings).values()))
    why = "are exam tasks, or share their words or their group with one"
    if not kept.tasks:
        raise InputError(f"All of the tasks in {path} {why}. The exam stays unseen, so give other tasks.")
    # The exam stays the one that the file was checked against.
    record_splits(store, [Domain(given.name, given.scorer, train, held, exam) for train, held, exam in own])
    gone = len(given.tasks) - len(kept.tasks)
    return [kept], [f"{gone:,} of the tasks in {path.name} are left out, since they {why}."] if gone else []


def _run(
    store: Store, settings: Settings, domains: Sequence[Domain], a: Side, b: Side, repeats: int
) -> tuple[list[Pair], Runs, Held | None]:
    """Every task is run, however the first turn out, so the interval needs no allowance for stopping."""
    units = by_unit(task for each in domains for task in (*each.train, *each.validation))
    runs: Runs = defaultdict(list)

    def kept(run: Evaluation) -> float | None:
        runs[run.task, run.seed].append(run)
        return run.score

    with evaluating(store, settings, domains, [a.profile, b.profile] * repeats, "A and B") as evaluator:
        record_splits(store, domains)
        order, seed = [units[key] for key in sorted(units)], settings.loop.seed
        with _explaining(a, b):
            pairs = list(
                paired(evaluator, a.profile, b.profile, order, seed, kept, repeats=repeats, shuffled=True)
            )
        held = _held(evaluator, a, b, domains, seed) if len(pairs) == len(units) else None
    if len(pairs) < len(units):
        raise OutageError(f"B cannot be compared, because {missing_note([run for _, run in runs.values()])}")
    for letter, done in zip("AB", zip(*runs.values(), strict=True), strict=True):
        check_results(done, f"{letter} cannot be compared")
    return pairs, runs, held


def _held(evaluator: Evaluator, a: Side, b: Side, domains: Sequence[Domain], seed: int) -> Held | None:
    try:
        return must_pass(evaluator, a.profile, b.profile, domains, seed)
    except ResultsMissing:  # B may be the very change that mends that.
        return Held(
            Status.FLAGGED, f"it was not tested on the {MUST_PASS} tasks, where A gives too few results"
        )


@contextmanager
def _explaining(a: Side, b: Side) -> Iterator[None]:
    """Running the command again cannot help an agent that needs a text which A lacks."""
    try:
        yield
    except ResultsMissing as error:
        if not (new := sorted(b.profile.own.named.keys() - a.profile.own.named.keys())):
            raise
        raise OutageError(
            f"{error} A has no text {new[0]!r}, and both sides run your agent as it is now. "
            "If that needs the text, let it do without, or compare with a revision that has it."
        ) from error


def _missing_on_one_side(runs: Runs) -> Iterator[str]:
    """A change that makes the agent crash on one kind of request has no wrong answer to show for it."""
    for letter, at in (("A", 0), ("B", 1)):
        lost = [
            both[at] for both in runs.values() if both[at].score is None and both[1 - at].score is not None
        ]
        if ids := list(dict.fromkeys(each.task.id for each in lost)):
            yield (
                f"Only {letter} gave no result on {count(len(ids), 'task')}, such as "
                f"{', '.join(clip(name, 40) for name in ids[:5])}: {clip(redact(lost[0].error or ''), 200)}"
            )


def _side_score(name: str, side: Side, score: float, runs: Sequence[Evaluation]) -> SideScore:
    spent = sum((each.result.spent for each in runs if each.result), Spend())
    sums = spent.tokens, spent.whole_money, spent.seconds
    tokens, cost, seconds = (each and round(each / len(runs), DIGITS) for each in sums)
    return SideScore(name=name, title=side.title, score=score, tokens=tokens, cost=cost, seconds=seconds)


def _answer(run: Evaluation) -> Answer:
    assert run.result and run.score is not None
    feedback = run.result.feedback and redact(run.result.feedback)
    return Answer(output=redact(run.result.output), score=run.score, feedback=feedback)


def _pair_of(unit: Unit, whole: Mapping[Task, Sequence[Sequence[Answer]]]) -> Pair:
    runs = [both for task in unit for both in whole[task]]
    return pair([old.score for old, _ in runs], [new.score for _, new in runs], unit[0].domain)


def _turned(task: Task, runs: Sequence[Sequence[Answer]]) -> Turned:
    """Of several runs, each side's middle one."""
    a, b = (sorted(side, key=lambda each: each.score)[len(runs) // 2] for side in zip(*runs, strict=True))
    expected = redact(" or ".join(task.answers)) or None
    return Turned(id=task.id, domain=task.domain, input=redact(task.described), expected=expected, a=a, b=b)


def _notes(store: Store, a: Side, b: Side, *, alike: bool, own_tasks: bool) -> Iterator[str]:
    yield from filter(None, (a.note, b.note))
    if a.profile == b.profile:
        yield "A and B are the same. To test an edit, give a revision from before it as A, with git:REV."
    elif alike:
        what = "texts and tools" if a.profile.setup.model == b.profile.setup.model else "`model`"
        yield f"Both sides gave the same answers. An agent of your own must use the {what} in its request."
    if own_tasks and a.profile.learned() != b.profile.learned():
        yield (
            "What was learned was chosen on these tasks, so its score here is probably too high. "
            "`apexflow log` shows how it did in the exam."
        )
    live = store.state().live
    if live and store.profile(live.profile).learned() and not (a.profile.learned() or b.profile.learned()):
        yield f"What release {live.release} learned is added to neither side. For that, give live as A."
