"""What `apexflow compare` shows. A task's or a model's text stands only in blocks of code."""

from collections.abc import Iterator, Sequence

import pandas as pd
from rapidfuzz.distance import Prefix

from apexflow.core.spend import money_text
from apexflow.core.stats.difference import Difference
from apexflow.core.values import count
from apexflow.releases.comparing import Compared, SideScore, Turned
from apexflow.report.page import Block, Bullets, Code, Heading, Page, Table, labelled

SHOWN, SHARED_START = 10, 60
VERDICTS = {
    Difference.BETTER: "B is better than A",
    Difference.WORSE: "B is worse than A",
    Difference.UNCLEAR: "Unclear: B is not shown to be better or worse than A",
}


def comparison_page(found: Compared) -> Page:
    where = f" in {' and '.join(found.worse_in)}" if found.worse_in else ""
    return [
        Heading(VERDICTS[found.verdict] + where),
        _summary(found),
        Table(pd.DataFrame([_side("A", found.a), _side("B", found.b)]).dropna(axis=1, how="all")),
        *([Bullets(lines)] if (lines := [*_details(found), *found.notes]) else []),
        *_tasks("Broken", found.broken),
        *_tasks("Fixed", found.fixed),
    ]


def _summary(found: Compared) -> str:
    (low, high), tasks = found.interval, count(found.tasks, "task")
    if found.independent < found.tasks:
        tasks += f", which count as {found.independent:,} since some are in groups or are near-copies"
    return (
        f"{found.gain:+.1f} points (95% interval {low:+.1f} to {high:+.1f}) on {tasks}. "
        f"B fixed {len(found.fixed):,} and broke {len(found.broken):,}."
    )


def _side(letter: str, side: SideScore) -> dict[str, str | None]:
    return {
        "side": f"{letter}: {side.name}",
        "is": side.title,
        "score": f"{side.score:.2f}",
        "tokens a run": None if side.tokens is None else f"{side.tokens:,.0f}",
        "cost of 1,000 runs": "unknown" if side.cost is None else money_text(1000 * side.cost),
        "seconds a run": None if side.seconds is None else f"{side.seconds:.2f}",
    }


def _details(found: Compared) -> Iterator[str]:
    if len(found.domains) > 1:
        yield from (f"In {name}: {gain}." for name, gain in found.domains.items())
    if found.missing:
        yield (
            f"{count(found.missing, 'more task')} gave no result on one side or both. "
            "A verdict has to hold whichever way those would have gone."
        )
    if found.verdict is Difference.UNCLEAR and (found.fixed or found.broken):
        yield "More tasks would narrow the interval. So would --repeats 3, if your agent's answers vary."


def _tasks(title: str, tasks: Sequence[Turned]) -> Iterator[Block]:
    if tasks:
        yield Heading(f"{title}: {count(len(tasks), 'task')}")
        yield Code("\n\n".join(map(_task, tasks[:SHOWN])))
    if tasks[SHOWN:]:
        yield f"And {len(tasks) - SHOWN:,} more, which --json lists."


def _task(task: Turned) -> str:
    """Long answers are shown from where they part."""
    shared = Prefix.similarity(task.a.output, task.b.output)
    start = shared - SHARED_START if shared > 2 * SHARED_START else 0
    a, b = (("…" if start else "") + each.output[start:] or "(nothing)" for each in (task.a, task.b))
    scores = (
        f" (score {task.a.score:.2f} to {task.b.score:.2f})" if abs(task.a.score - task.b.score) < 1 else ""
    )
    feedback = min(task.a, task.b, key=lambda each: each.score).feedback
    lines = {"input": task.input, "right": task.expected, "A": a, "B": b, "feedback": feedback}
    return labelled(task.id + scores, lines)
