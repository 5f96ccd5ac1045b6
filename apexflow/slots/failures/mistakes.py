"""The training tasks that a profile gets wrong, by cause. No model is asked."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from apexflow.core.task import Task
from apexflow.core.trace import FAILURE_BELOW, Trace
from apexflow.core.values import Value, clip, normalise
from apexflow.evaluation.contracts import LONGEST_LABEL
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.scorers.replies import json_in, same
from apexflow.evaluation.scorers.tool_calls import calls_in
from apexflow.files.json_values import parse_whole
from apexflow.slots.failures.grouping import group_modes, worded_lesson
from apexflow.slots.failures.labels import Labels
from apexflow.slots.failures.naming import general, name_modes
from apexflow.store.store import Store

DOUBTED, OTHER = "the label looks wrong", "no cause in common"
NO_CALL = "calls no tool"
FEWEST_CLUSTERED = 8
WORD = re.compile(r"-?\w+(?:[.,]\d+)*")


class Mistake(Value):
    id: str
    input: str
    output: str
    expected: str | None
    feedback: str | None
    score: float
    doubt: str | None
    """Why its label looks wrong."""


class MistakeGroup(Value):
    cause: str
    domain: str
    diagnosed: bool
    """Whether the writer named the cause. Others are named by what their runs have in common."""
    tasks: tuple[Mistake, ...]


class Mistakes(Value):
    release: int
    tasks: int
    """The training tasks that have a result."""
    missing: int
    wrong: int
    partly_right: int
    withheld: int
    """Of those two kinds, the runs that quote a validation or exam task."""
    causes: tuple[MistakeGroup, ...]


def mistakes(
    store: Store, release: int, runs: Mapping[Task, Trace | None], train: Sequence[Task], holdout: Holdout
) -> Mistakes:
    """`runs` has a trace for each task that did not get full marks, and None for each that did."""
    failed = {task: run for task, run in runs.items() if run}
    shown = {task: run for task, run in failed.items() if not holdout.touches(run)}
    diagnoses, groups = _diagnoses(store, holdout), []
    for domain in sorted({task.domain for task in shown}):
        own = {task: run for task, run in shown.items() if task.domain == domain}
        labels = Labels([task for task in train if task.domain == domain])
        doubts = {task: labels.doubt(task, run.output or "") for task, run in own.items()}
        found = {task: cause for task, run in own.items() if (cause := _diagnosis(run, diagnoses))}
        causes = found | {task: DOUBTED for task, doubt in doubts.items() if doubt}
        causes |= _by_symptom({task: run for task, run in own.items() if task not in causes})
        members = defaultdict(list)
        for task in sorted(own, key=lambda task: (own[task].outcome, task.id)):
            members[causes[task]].append(_mistake(task, own[task], doubts[task]))
        groups += [
            MistakeGroup(cause=cause, domain=domain, diagnosed=cause in found.values(), tasks=tuple(tasks))
            for cause, tasks in members.items()
        ]
    wrong = sum((run.outcome or 0) < FAILURE_BELOW for run in failed.values())
    return Mistakes(
        release=release,
        tasks=len(runs),
        missing=len(train) - len(runs),
        wrong=wrong,
        partly_right=len(failed) - wrong,
        withheld=len(failed) - len(shown),
        causes=tuple(sorted(groups, key=_place)),
    )


def _place(group: MistakeGroup) -> tuple[object, ...]:
    return group.cause != DOUBTED, group.cause == OTHER, -len(group.tasks), group.cause


def _mistake(task: Task, run: Trace, doubt: str | None) -> Mistake:
    return Mistake(
        id=task.id, input=run.task, output=run.output or "", expected=run.expected, feedback=run.lesson,
        score=run.outcome or 0, doubt=doubt,
    )  # fmt: skip


def _diagnoses(store: Store, holdout: Holdout) -> dict[str, dict[str, str]]:
    """What the writer has said of earlier runs: by their input, and then by their answer."""
    causes, found = store.causes.read(), defaultdict[str, dict[str, str]](dict)
    for trace in store.traces.fetch([*causes]) if causes else ():
        if not holdout.quoted_in(causes[trace.id]):
            found[trace.input_hash][normalise(trace.output or "")] = causes[trace.id]
    return found


def _diagnosis(run: Trace, diagnoses: Mapping[str, Mapping[str, str]]) -> str | None:
    """Another short answer is another mistake. Prose is never worded twice alike."""
    earlier = diagnoses.get(run.input_hash, {})
    said = normalise(run.output or "")
    prose = (cause for answer, cause in earlier.items() if min(len(answer), len(said)) > LONGEST_LABEL)
    return earlier.get(said) or next(prose, None)


def _by_symptom(runs: Mapping[Task, Trace]) -> dict[Task, str]:
    """Each run goes by the most telling symptom that another shares. The rest are clustered."""
    left = {task: _symptoms(run) for task, run in runs.items()}
    named = dict[Task, str]()
    for level in range(max(map(len, left.values()), default=0)):
        counts = Counter(symptoms[level] for symptoms in left.values())
        named |= {task: name for task, each in left.items() if (name := each[level]) and counts[name] > 1}
        left = {task: symptoms for task, symptoms in left.items() if task not in named}
    if len(left) < FEWEST_CLUSTERED:
        return named | dict.fromkeys(left, OTHER)
    # No two have the same right answer, so none may name a group.
    tasks = {runs[task].model_copy(update={"expected": None}): task for task in left}
    modes = group_modes([*tasks], at_least=1, seed=0)
    return named | {
        tasks[run]: name for name, mode in zip(name_modes(modes), modes, strict=True) for run in mode
    }


def _symptoms(run: Trace) -> tuple[str | None, ...]:
    said, right = (clip(text or "", LONGEST_LABEL) for text in (run.output, run.expected))
    is_label = len(run.expected or "") <= LONGEST_LABEL
    feedback = general(worded_lesson(run)) or None
    swap = f'answers "{said}" where "{right}" is right' if right and is_label else None
    form = _form(run.output or "", run.expected or "")
    fault = None if form == NO_CALL else form or swap  # The scorer's feedback says that already.
    return (
        feedback and fault and f"{fault}; {feedback}",
        feedback,
        form,
        swap,
        f'answers "{said}"' if len(run.output or "") <= LONGEST_LABEL else None,
        f'misses "{right}"' if swap else None,
    )


def _form(output: str, expected: str) -> str | None:
    if not output.strip():
        return "gives no answer"
    if isinstance(wanted := parse_whole(expected), dict):
        if isinstance(got := json_in(output), list) and got:
            if got[1:]:
                return "gives several answers where one is right"
            got = got[0]  # A tool call often comes in a list.
        if not isinstance(got, dict):
            is_call = any(call.name for call in calls_in(expected))
            return NO_CALL if is_call else "does not answer with a JSON object"
        fields = [name for name in wanted if name not in got or not same(got[name], wanted[name])]
        return f"gets {clip(', '.join(fields), LONGEST_LABEL)} wrong" if fields else None
    bare, among = (f" {' '.join(WORD.findall(normalise(text)))} " for text in (expected, output))
    return "has the right answer, with more around it" if bare.strip() and bare in among else None
