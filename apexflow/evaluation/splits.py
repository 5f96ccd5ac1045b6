"""Which split each task is in. Near-copies share one, and no task that the search has seen is in the exam."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from apexflow.core.attachments import labelled, labelled_turns
from apexflow.core.redaction import redact
from apexflow.core.task import Task
from apexflow.core.values import as_text, clip, digest, input_hash
from apexflow.evaluation.copies import Copies, Text, copies_among
from apexflow.evaluation.domain import Domain, Split, check_isolation, split_of
from apexflow.evaluation.step_keys import keys_to_look_up, recorded_keys
from apexflow.store.evaluations import splits_run
from apexflow.store.files import AlteredError
from apexflow.store.placed import Placed, PlacedTasks
from apexflow.store.store import Store

Files = Mapping[str, Sequence[Sequence[Task]]]
"""By domain: one list of tasks to be split, or the three splits as the owner gives them."""
ORDER = list(Split)
SAME_WORDS = " "
"""As `apart`, for a task that only its attachments, or what it lacks, tell from the others."""


@dataclass
class Splits:
    tasks: dict[Split, list[Task]] = field(default_factory=lambda: {split: [] for split in Split})
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    outdated: list[Task] = field(default_factory=list)


def split_domains(files: Files, store: Store | None) -> dict[str, Splits]:
    """A unit goes to the earliest split that any of its tasks has a claim on."""
    given = [
        (task, ORDER[at] if own[1:] else None)
        for own in files.values()
        for at, part in enumerate(own)
        for task in part
    ]
    check_isolation((task, split or split_of(task)) for task, split in given)
    tasks, sets = _with_copies([task for task, _ in given])
    earlier = _earlier(store, tasks) if store else {}
    claims: dict[str, list[Split]] = defaultdict(list)
    placed = []
    for task, (_, split) in zip(tasks, given, strict=True):
        if (was := earlier.get(task.hash)) and was.identity != task.hash:
            task = task.model_copy(update={"first_hash": was.identity})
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
        if wanted not in (None, split):
            moved[task.domain].append(task)
    for name, splits in found.items():
        splits.notes += _notes(name, splits, moved[name], sets)
    return found


def record_splits(store: Store, domains: Sequence[Domain]) -> bool:
    """Before any task is run. Returns whether any task was new, or has moved."""
    with store.one_run("splits"):  # `compare` does not wait for a tick.
        return _record(PlacedTasks(store.folder), domains)


def _record(table: PlacedTasks, domains: Sequence[Domain]) -> bool:
    old = {row.hash: row for row in table.read()}
    rows = dict(old)
    placed = ((split, task) for each in domains for split, tasks in each.splits() for task in tasks)
    for split, task in placed:
        new = None
        for key in (task.hash, *recorded_keys(task)):
            if not (row := rows.get(key)):
                rows[key] = new = (new or _row(task, split))._replace(hash=key)
            elif ORDER.index(split) < ORDER.index(Split(row.split)):
                rows[key] = row._replace(split=split)
    if rows != old:
        table.write(rows.values())
    return rows != old


def _row(task: Task, split: str) -> Placed:
    text = "" if task.from_trace else _known_by(task)
    return Placed(task.hash, task.identity, split, task.domain, text, Text.of(task).answer)


def _known_by(task: Task) -> str:
    """Its words alone where they are its own, so that it is still known after its image has been moved."""
    return redact(Text.of(task, words_only=not task.apart).text)


def _earlier(store: Store, tasks: Sequence[Task]) -> dict[str, Placed]:
    """By its present hash: where each task has been, under that hash or as a text that is now gone."""
    rows = {row.hash: row for row in PlacedTasks(store.folder).read()}
    if not rows:
        rows = _from_runs(store, tasks)
    elif all(row.split != Split.EXAM for row in rows.values()):  # `compare` and `failures` record a part.
        with suppress(AlteredError):  # The tick warns of it, and its chain check demotes what rests on it.
            rows = _from_runs(store, tasks) | rows
    for task, keys in keys_to_look_up(tasks):
        if known := [rows[key] for key in keys if key in rows]:
            rows.setdefault(task.hash, min(known, key=lambda row: ORDER.index(Split(row.split))))
    present = {task.hash for task in tasks}
    gone = [row for row in rows.values() if row.hash not in present and row.text]
    if gone and (new := [task for task in tasks if task.hash not in rows and not task.from_trace]):
        # Without the tasks that stay, one that is gone would claim all that share its template.
        staying = [row for row in rows.values() if row.hash in present and row.text]
        copies = Copies([Text(row.text, row.answer, row.domain) for row in (*gone, *staying)])
        for task in new:
            if like := [gone[at] for at in copies.of(_known_by(task)) if at < len(gone)]:
                rows[task.hash] = min(like, key=lambda row: (ORDER.index(Split(row.split)), row.hash))
    return rows


def _from_runs(store: Store, tasks: Sequence[Task]) -> dict[str, Placed]:
    """A workspace from before the splits were recorded knows only the ids that it has run."""
    latest_first = sorted(splits_run(store), key=lambda run: -ORDER.index(Split(run[2])))
    ran = {(domain, name): split for domain, name, split in latest_first}
    return {
        task.hash: _row(task, ran[task.domain, task.id]) for task in tasks if (task.domain, task.id) in ran
    }


def _with_copies(tasks: Sequence[Task]) -> tuple[list[Task], list[list[Task]]]:
    """The tasks, each with its `copy_of` and `apart`, and the sets of near-copies among them."""
    by_words: dict[str, dict[str, Task]] = defaultdict(dict)
    for task in (task for task in tasks if not task.from_trace):
        by_words[input_hash(task.text)][task.hash] = task
    alike = [list(each.values()) for each in by_words.values() if len(each) > 1]
    apart = {key: text for each in alike for key, text in _differences(each).items()}
    ordered, copies = copies_among(_updated(task, apart=apart.get(task.hash)) for task in tasks)
    sets = [[ordered[at] for at in each] for each in copies.sets]
    units = dict[str, str]()
    for members in (each for each in sets if len({task.hash for task in each}) > 1):
        # By a second hash: the lowest of the first would put most sets in training.
        first = min(members, key=lambda task: (task.group is None, digest(task.hash)))
        units |= {task.hash: first.unit for task in members if task.group is None}
    for each in alike:
        # One question with one answer, asked for several customers, is known well enough by its words.
        if len({(units.get(task.hash, task.unit), as_text(task.expected)) for task in each}) == 1:
            apart.update((task.hash, "") for task in each)
    return [_updated(task, apart=apart.get(task.hash), copy_of=units.get(task.hash)) for task in tasks], sets


def _updated(task: Task, **fields: str | None) -> Task:
    changed = {name: value for name, value in fields.items() if value}
    return task.model_copy(update=changed) if changed else task


def _differences(tasks: Sequence[Task]) -> dict[str, str]:
    """For tasks with the same words, by hash: the variables and parts that they do not all have in common."""

    def pieces(task: Task) -> list[str]:
        turns = (turn for turn in labelled_turns(task.input) if turn["role"] != "user" or turn.get("parts"))
        told = (turn.get("parts") or turn["content"] for turn in turns)
        values = [{name: task.variables[name]} for name in sorted(task.variables)]
        return [labelled(as_text(each)) for each in (*values, *told)]

    own = {task.hash: pieces(task) for task in tasks}
    common = set.intersection(*map(set, own.values()))
    return {key: " ".join(p for p in each if p not in common) or SAME_WORDS for key, each in own.items()}


def _copies_apart(splits: Splits, sets: Sequence[Sequence[Task]]) -> list[Task]:
    """Exam tasks that the owner's groups keep from their near-copies."""
    exam = {task.hash for task in splits.tasks[Split.EXAM]}
    rest = {task.hash for split in ORDER[:-1] for task in splits.tasks[split]}
    mixed = (each for each in sets if any(task.hash in rest for task in each))
    return [task for each in mixed for task in each if task.hash in exam]


def _notes(
    domain: str, splits: Splits, moved: Sequence[Task], sets: Sequence[Sequence[Task]]
) -> Iterator[str]:
    tasks = [task for part in splits.tasks.values() for task in part]
    if copies := [task for task in tasks if task.copy_of]:
        ids = [clip(task.id, 40) for task in tasks if task.unit == copies[0].unit]
        yield (
            f"{len(copies):,} tasks of {domain} are near-copies, such as {', '.join(ids[:3])}. "
            f"They count as {len({task.unit for task in copies}):,}, and each set shares a split. "
            "To overrule this, give tasks a `group` of their own, "
            f"or set `near_copies = false` under [domains.{domain}]."
        )
    if apart := _copies_apart(splits, sets):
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
