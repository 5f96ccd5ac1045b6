"""A workspace's record, under its `data` folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from apexflow.core.errors import InputError
from apexflow.core.examples import TASK_SOURCE, Learned
from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.records import Plan, Release, Status, Tick
from apexflow.core.state import Events, State
from apexflow.core.trace import Trace
from apexflow.core.values import Value, digest
from apexflow.store.adapters import Adapters
from apexflow.store.bills import Bills
from apexflow.store.cache import Cache
from apexflow.store.calls import CallLog
from apexflow.store.causes import Causes
from apexflow.store.files import DATA, AlteredError, make_folder, write_text
from apexflow.store.forgotten import ForgottenSources
from apexflow.store.journal import Commit, Journal, JournalSoFar
from apexflow.store.shown import Shown

if TYPE_CHECKING:
    from apexflow.store.traces import TraceTable

Kept = TypeVar("Kept", bound=Value)
Opened = TypeVar("Opened")


class Store:
    """Answers questions about the record. Making one writes nothing."""

    def __init__(self, workspace: str | os.PathLike[str] = ".") -> None:
        self.workspace = Path(workspace).resolve()
        self.folder = self.workspace / DATA
        self.journal = Journal(self.folder / "journal")
        self.calls = CallLog(self.folder / "calls")
        self.bills = Bills(self.folder / "bills")
        self.adapters = Adapters(self.folder / "weights")
        self.forgotten = ForgottenSources(self.folder / "weights" / "forgotten.json")
        self.causes = Causes(self.folder)
        self.shown = Shown(self.folder)
        self.cache = Cache(self.folder / "cache", self.calls)

    @property
    def traces(self) -> "TraceTable":
        from apexflow.store.traces import TraceTable  # Production reads releases without DuckDB.

        return TraceTable(self.folder / "traces")

    @property
    def is_empty(self) -> bool:
        return not len(self.journal)

    def so_far(self) -> "Store":
        """For a page that reads the record several times, while a run may be adding to it."""
        view = copy(self)
        view.journal = JournalSoFar(self.journal)
        return view

    def state(self) -> State:
        return self.journal.state()

    def writing(self) -> AbstractContextManager[State]:
        """Gives the state, which nobody else can change until the block ends."""
        return self.journal.writing()

    def commit(self, events: Events, version: int | None = None) -> State:
        """Only inside `writing`."""
        return self.journal.append(events, version)

    def commits(self, first: int = 1) -> Iterator[Commit]:
        return map(self.journal.read, range(first, len(self.journal) + 1))

    def commits_with(self, *events: str) -> Iterator[Commit]:
        """Oldest first: at least those with one of these events, which are among the journal's `INDEXED`."""
        return map(self.journal.read, self.journal.having(*events))

    def events(self) -> Iterator[Events]:
        """The latest first, as are `plans` and `ticks`."""
        return (commit.events for commit in reversed(self.journal))

    def plans(self) -> Iterator[Plan]:
        return (each.plan for each in self.events() if each.plan)

    def ticks(self) -> Iterator[Tick]:
        """Each attempt has the `stamp` that it was last given."""
        stamps: dict[str, Status] = {}
        for each in self.events():
            stamps = {change.attempt: change.status for change in each.statuses} | stamps
            if each.tick:
                attempts = tuple(a.model_copy(update={"stamp": stamps.get(a.id)}) for a in each.attempts)
                yield self.bills.added_to(each.tick.model_copy(update={"attempts": attempts}))

    def releases(self) -> list[Release]:
        return [commit.events.release for commit in self.commits_with("release") if commit.events.release]

    def format_version(self, allowed: int | None) -> int:
        """The newest that production can read: what the settings allow, or else the workspace's own."""
        return allowed or self.journal.format

    def need_format(self, needed: int, allowed: int | None, what: str) -> None:
        if (version := self.format_version(allowed)) < needed:
            raise InputError(
                f"{what} needs format {needed}, and this workspace has format {version}. Upgrade apexflow "
                f"wherever production loads it, and set `format = {needed}` under [production]."
            )

    def first_altered(self) -> Path | None:
        return self.journal.first_altered()

    def cited_traces(self, learned: Iterable[Learned]) -> dict[str, Trace]:
        ids = sorted(
            {s.trace for each in learned for s in each.sources if not s.trace.startswith(TASK_SOURCE)}
        )
        return {trace.id: trace for trace in self.traces.fetch(ids)} if ids else {}

    def holds_forgotten(self, key: str) -> bool:
        """Whether the profile has weights or examples from what has since been forgotten."""
        with suppress(AlteredError):  # It is reported where the profile is needed.
            if self.forgotten.hashes():
                return self.forgotten.taken_out_of(profile := self.profile(key)) != profile
        return False

    def once(self, plan: Plan, step: str, kind: type[Kept], work: Callable[[], Kept]) -> Kept:
        """A step of a tick that has finished is not done again, whichever run or retry asks."""

        def checked() -> Kept:
            check_open(self.state(), plan)
            return work()

        return self.cache.remember(digest(plan.id, step), kind, checked)

    def keep(self, value: Value) -> str:
        """Stores a value under the hash of its content."""
        key, text = digest(value), value.model_dump_json(exclude_defaults=True)
        path = self._object(key)
        if not path.exists() or path.read_bytes() != text.encode():
            write_text(path, text)
        return key

    def get(self, kind: type[Kept], key: str) -> Kept:
        path = self._object(key)
        try:
            if digest(value := kind.model_validate_json(path.read_bytes())) == key:
                return value
        except (OSError, ValueError):
            pass
        raise AlteredError(
            f"{path} is missing or was altered. Restore it from a backup. If it is the live release's, "
            "`apexflow rollback` goes back to an earlier one."
        )

    def profile(self, key: str) -> Profile:
        return self.get(Profile, key)

    def release(self, which: int | str) -> Release:
        """By number, or "live" or "latest"."""
        state = self.journal.state()
        if state.live is None:
            raise InputError("There is no release yet. Run `apexflow cycle` or `apexflow improve` first.")
        named: dict[Any, int] = {"live": state.live.release, "latest": state.releases - 1}
        number = str(named.get(str(which).lower(), which))
        for commit in map(self.journal.read, reversed(self.journal.having("release"))):
            if (release := commit.events.release) and str(release.number) == number:
                return release
        raise InputError(f"There is no release {which!r}. Give 0 to {state.releases - 1}, latest or live.")

    @contextmanager
    def in_turn(self, opening: Callable[[], AbstractContextManager[Opened]]) -> Iterator[Opened]:
        """Opens a run first, so that bad input is refused at once. One that then has to wait is opened again,
        since the owner may have changed the files meanwhile."""
        with ExitStack() as turn, ExitStack() as stack:
            opened = stack.enter_context(opening())
            if turn.enter_context(self.one_run()):
                stack.close()
                opened = stack.enter_context(opening())
            yield opened

    @contextmanager
    def one_run(self, name: str = "run") -> Iterator[bool]:
        """Runs take turns. Readers, approvals and rollbacks do not wait for this. Gives whether it waited."""
        from filelock import FileLock, Timeout

        make_folder(self.folder)
        lock = FileLock(self.folder / f".{name}.lock", thread_local=False)
        waited = False
        try:
            lock.acquire(blocking=False)
        except Timeout:
            waited = True
            say(f"Another run is writing to {self.workspace}. Waiting for it to end.")
            lock.acquire()
        try:
            yield waited
        finally:
            lock.release()

    def _object(self, key: str) -> Path:
        return self.folder / "objects" / f"{key}.json"


def check_open(state: State, plan: Plan) -> None:
    if state.plan != plan:
        raise InputError(f"Another run has taken over tick {plan.tick}. Start a new run.")
