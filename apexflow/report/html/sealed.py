"""Keeps validation and exam tasks out of a page that is made to be passed around."""

from dataclasses import dataclass

from apexflow.core.redaction import redact
from apexflow.core.settings import Settings
from apexflow.core.task import Task
from apexflow.core.values import clip, input_hash
from apexflow.evaluation.compare import MISSING
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.loading import read_splits
from apexflow.report.views import query_rows
from apexflow.store.store import Store

WITHHELD = "[withheld: it quotes a held-out task]"
LATEST_RUNS = (
    "SELECT DISTINCT domain, task_id FROM evaluations WHERE tick = (SELECT max(tick) FROM evaluations)"
)


@dataclass(frozen=True)
class Sealed:
    holdout: Holdout
    train: dict[tuple[str, str], Task]
    """By domain and id."""
    unknown: list[str]
    """Domains of the latest tick whose tasks are in no file. Any trace might hold one of those tasks."""

    def guard(self, text: str) -> str:
        return WITHHELD if self.holdout.quoted_in(text) else text

    def quote(self, text: str, size: int = 240) -> str:
        """Checked before it is cut short, since half of a task is not recognised."""
        is_sealed = input_hash(text) in self.holdout.hashes or self.holdout.quoted_in(text)
        return WITHHELD if is_sealed else clip(redact(text), size)


def read_sealed(store: Store, settings: Settings) -> Sealed:
    splits = read_splits(store, settings)
    in_files = {(name, task.id) for name, parts in splits.items() for part in parts for task in part}
    ran = {(row["domain"], row["task_id"]) for row in query_rows(store, LATEST_RUNS).to_pylist()}
    return Sealed(
        holdout=Holdout(list(splits.values())),
        train={(name, task.id): task for name, (train, *_) in splits.items() for task in train},
        unknown=sorted({name for name, _ in ran} - {name for name, _ in ran & in_files}),
    )


def without_error(reason: str) -> str:
    """An agent's error may repeat part of the task that it failed on."""
    before, missing, _ = reason.partition(MISSING)
    return before + missing
