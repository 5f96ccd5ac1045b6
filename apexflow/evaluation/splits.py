"""Which split each task is in. Near-copies share one, and no task that the search has seen is in the exam."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from apexflow.core.redaction import redact
from apexflow.core.task import Task
from apexflow.core.values import clip, digest
from apexflow.evaluation.copies import Copies, Text, copies_among
from apexflow.evaluation.domain import Domain, Split, check_isolation, split_of
from apexflow.store.evaluations import splits_run
from apexflow.store.placed import Placed, PlacedTasks
from apexflow.store.store import Store

Files = Mapping[str, Sequence[Sequence[Task]]]
"""By domain: one list of tasks to be split, or the three splits as the owner gives them."""
ORDER = list(Split)


@dataclass
class Splits:
    tasks: dict[Split, list[Task]] = field(default_factory=lambda: {split: [] for split in Split})
    notes: list[str] = field(default_factory=list)


def split_domains(files: Files, store: Store | None) -> dict[str, Splits]:
    """A unit goes to the earliest split that any of its tasks has a claim on."""
    given = [
        (task, ORDER[at] if own[1:] else None)
        for own in files.values()
        for at, part in enumerate(own)
        for task in part
    ]
    check_isolation((task, split or split_of(task)) for task, split in given)
    earlier = _earlier(store, [task for task, _ in given]) if store else {}
    units = _units_of_copies(task for task, _ in given)
    claims: dict[str, list[Split]] = defaultdict(list)
    placed = []
    for task, split in given:
        was = earlier.get(task.hash)
        known = {
            "copy_of": units.get(task.hash),
            "first_hash": was and was.identity != task.hash and was.identity,
        }
        if changed := {name: value for name, value in known.items() if value}:
            task = task.model_copy(update=changed)
        placed.append((task, split))
        if split is Split.EXAM and was and was.split != Split.EXAM:
            claims[task.unit].append(Split.VALIDATION)
        elif claim := split or (was and Split(was.split)):
            claims[task.unit].append(claim)
    found = {name: Splits() for name in files}
    moved: dict[str, list[Task]] = defaultdict(list)
    for task, wanted in placed:
        split = min(claims.get(task.unit) or [split_of(task)], key=ORDER.index)
        found[task.domain].tasks[split].append(task)
        moved[task.domain] += [task] * (wanted not in (None, split))
    for name, splits in found.items():
        splits.notes += _notes(name, splits, moved[name])
    return found


def record_splits(store: Store, domains: Sequence[Domain]) -> bool:
    """Before a tick runs any task. Returns whether any task was new, or has moved."""
    table = PlacedTasks(store.folder)
    old = {row.hash: row for row in table.read()}
    rows = dict(old)
    for split, task in (
        (split, task) for each in domains for split, tasks in each.splits() for task in tasks
    ):
        for key in filter(None, (task.hash, _conversation(task))):
            if not (row := rows.get(key)):
                rows[key] = _row(task, split)._replace(hash=key)
            elif ORDER.index(split) < ORDER.index(Split(row.split)):
                rows[key] = row._replace(split=split)
    if rows != old:
        table.write(rows.values())
    return rows != old


def _conversation(task: Task) -> str | None:
    """A step is known again by this, and not by its words: another draw may take other steps of it."""
    return task.from_trace and digest("conversation", task.from_trace)


def _row(task: Task, split: str) -> Placed:
    text = "" if task.from_trace else redact(task.text)
    return Placed(task.hash, task.identity, split, task.domain, text, Text.of(task).answer)


def _earlier(store: Store, tasks: Sequence[Task]) -> dict[str, Placed]:
    """By its present hash: where each task has been, under that hash or as a text that is now gone."""
    rows = {row.hash: row for row in PlacedTasks(store.folder).read()} or _from_runs(store, tasks)
    for task in tasks:
        if row := rows.get(_conversation(task) or ""):
            rows.setdefault(task.hash, row)
    present = {task.hash for task in tasks}
    gone = [row for row in rows.values() if row.hash not in present and row.text]
    if gone and (new := [task for task in tasks if task.hash not in rows and not task.from_trace]):
        copies = Copies([Text(row.text, row.answer, row.domain) for row in gone])
        for task in new:
            if like := [gone[at] for at in copies.of(redact(task.text))]:
                rows[task.hash] = min(like, key=lambda row: (ORDER.index(Split(row.split)), row.hash))
    return rows


def _from_runs(store: Store, tasks: Sequence[Task]) -> dict[str, Placed]:
    """A workspace from before the splits were recorded knows only the ids that it has run."""
    latest_first = sorted(splits_run(store), key=lambda run: -ORDER.index(Split(run[2])))
    ran = {(domain, name): split for domain, name, split in latest_first}
    return {
        task.hash: _row(task, ran[task.domain, task.id]) for task in tasks if (task.domain, task.id) in ran
    }


def _units_of_copies(tasks: Iterable[Task]) -> dict[str, str]:
    """For each near-copy with no `group` of its own, the unit that it joins."""
    ordered, copies = copies_among(tasks)
    units: dict[str, str] = {}
    for members in ([ordered[at] for at in each] for each in copies.sets):
        if len({task.hash for task in members}) > 1:
            # By a second hash: the lowest of the first would put most sets in training.
            first = min(members, key=lambda task: (task.group is None, digest(task.hash)))
            units |= {task.hash: first.unit for task in members if task.group is None}
    return units


def _copies_apart(splits: Splits) -> list[Task]:
    tasks = [task for part in splits.tasks.values() for task in part]
    if not any(task.group for task in tasks):
        return []
    ordered, copies = copies_among(tasks)
    exam = {task.hash for task in splits.tasks[Split.EXAM]}
    sets = ([ordered[at] for at in each] for each in copies.sets)
    mixed = (each for each in sets if any(task.hash not in exam for task in each))
    return [task for each in mixed for task in each if task.hash in exam]


def _notes(domain: str, splits: Splits, moved: Sequence[Task]) -> Iterator[str]:
    tasks = [task for part in splits.tasks.values() for task in part]
    if copies := [task for task in tasks if task.copy_of]:
        ids = [clip(task.id, 40) for task in tasks if task.unit == copies[0].unit]
        yield (
            f"{len(copies):,} tasks of {domain} are near-copies, such as {', '.join(ids[:3])}. "
            f"They count as {len({task.unit for task in copies}):,}, and each set shares a split. "
            "To overrule this, give tasks a `group` of their own, "
            f"or set `near_copies = false` under [domains.{domain}]."
        )
    if apart := _copies_apart(splits):
        yield (
            f"{len(apart):,} exam tasks of {domain}, such as {clip(apart[0].id, 40)}, have a near-copy in "
            "another split, because your groups keep them apart. If they are the same question, "
            "a gain on them proves nothing: give them one `group`."
        )
    if moved:
        yield (
            f"{len(moved):,} tasks of {domain}, such as {clip(moved[0].id, 40)}, are in an earlier split "
            "than you gave them, because the search has seen them, or sees a near-copy. "
            "Only new tasks can take their place."
        )
