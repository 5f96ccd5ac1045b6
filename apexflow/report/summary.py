"""How every summary begins: what is live, what changed, how sure we are, and what to do next."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from apexflow.core.errors import InputError
from apexflow.core.profile import describe
from apexflow.core.records import Cause, Gain, Move, Origin, Release, Status
from apexflow.core.settings import read_settings
from apexflow.core.state import State
from apexflow.core.values import count
from apexflow.releases.apply import is_reverted
from apexflow.releases.baseline import edit_note, is_undone_edit, release_profile
from apexflow.releases.history import History, exam_score, histories
from apexflow.releases.moves import undone_by, way_back
from apexflow.releases.proving import on_trial
from apexflow.releases.served import EXPORT_FILE, read_export
from apexflow.releases.watching import progress
from apexflow.report.graph import left_to_production
from apexflow.report.page import Bullets, Heading, Page
from apexflow.report.requests import adds_line
from apexflow.store.applied import read_applied
from apexflow.store.files import AlteredError
from apexflow.store.store import Store

CHANGES_SHOWN = 6
FIRST_STEP = (
    "`apexflow improve` searches for changes, and tests them on your tasks. "
    "With traces and no tasks, `apexflow cycle` drafts some for you to read."
)
NOTHING = ("Nothing that the agent reads",)
GO_ON = "Nothing waits for you. `apexflow improve` looks for the next gain."


@dataclass(frozen=True)
class Summary:
    """Its words are our own: none is from a trace or a model."""

    headline: str
    steps: Sequence[str]
    sure: str = ""
    notes: Sequence[str] = ()
    waiting: Sequence[str] = ()
    before: int | None = None
    """The release that the live one took over from."""


def summarise(store: Store, all_of: list[History], first: str | None = None) -> Summary:
    """`first` goes before the other next steps."""
    state = store.state()
    if not (move := state.live):
        return Summary("Nothing has been released yet", [FIRST_STEP])
    live = all_of[move.release]
    waiting = [each for each in waiting_releases(all_of, state) if not is_undone_edit(store, each)]
    return Summary(
        headline=is_live(move),
        steps=[*filter(None, [first]), *_steps(store, state, live, waiting)] or [GO_ON],
        sure=_how_sure(all_of, live),
        notes=[*_notes(move, live), *_trial_so_far(store, state)],
        waiting=[_waits(store, each, move) for each in waiting],
        before=move.rolled_back[-1] if move.rolled_back else live.replaced,
    )


def summary_page(
    store: Store, news: Sequence[str] = (), first: str | None = None, all_of: list[History] | None = None
) -> Page:
    """`news` is what the run that has just ended did."""
    store = store.so_far()
    found = summarise(store, all_of := all_of or histories(store), first)
    page: Page = [Heading(found.headline), *news, *found.notes]
    if (move := store.state().live) and found.before is not None:
        lines = changes_between(store, all_of[found.before].release.profile, move.profile)
        if more := len(lines[CHANGES_SHOWN:]):
            lines[CHANGES_SHOWN:] = [f"{more} more: `apexflow diff {found.before} {move.release}`"]
        changed = f"What changed on {move.time:%Y-%m-%d}, from release {found.before}:"
        page += [changed, Bullets(lines or NOTHING)]
    adds = adds_line(store, all_of[move.release].release) if move else ""
    page += [f"How sure: {found.sure} {adds}".rstrip()] if found.sure else []
    return [*page, *(f"Not live: {line}" for line in found.waiting), f"Next: {' '.join(found.steps)}"]


def is_live(move: Move) -> str:
    share = f" for {move.trial.share:.0%} of the traffic" if move.trial else ""
    return f"Release {move.release} is live{share}"


def in_words(changes: Iterable[str], *, made: bool = True) -> list[str]:
    """The lines of a diff, without their signs."""
    signs = {"+": "New ", "-": "Removed "} if made else {"+": "Would have added ", "-": "Would have removed "}
    return [signs[c[0]] + c[2:] if c[:1] in signs else c[2:3].upper() + c[3:] for c in changes]


def changes_between(store: Store, before: str, after: str) -> list[str]:
    try:
        return in_words(describe(store.profile(before), store.profile(after)))
    except AlteredError as error:
        return [str(error)]


def with_interval(gain: Gain) -> str:
    return f"{gain.points:+.0f} points (95% interval {gain.low:+.0f} to {gain.high:+.0f})"


def waiting_releases(all_of: list[History], state: State) -> list[Release]:
    """The newest of each kind that has never been live, and that no later release has overtaken."""
    assert state.live
    newest = {
        (release.origin, release.is_staged_by_tick): each
        for each in all_of
        if (release := each.release).base == state.live.release or release.number > state.live.release
    }
    found = (each.release for each in newest.values() if not (each.moves or each.proof))
    found = (release for release in found if release.profile != state.live.profile)
    return sorted(found, key=lambda release: (release.is_staged, not release.adoptions))


def _how_sure(all_of: list[History], live: History) -> str:
    release, proof = live.release, live.proof
    if gain := release.gain:
        return (
            f"It passed the exam{_as_cheaper(release)}. "
            f"On {count(gain.tasks, 'task')} that the search never saw, it scored "
            f"{gain.after:.2f}, where release {release.base} scored {gain.before:.2f}: {with_interval(gain)}."
        )
    if proof and proof.status is Status.PASSED:
        return f"It was proved in production. In a trial against release {proof.against}, {proof.reason}."
    if release.origin is not Origin.BASELINE:
        return "Nothing proves that it helps. It was approved by hand, and has passed no exam."
    score = exam_score(all_of, release.number)
    scored = f"It scored {score[0]:.2f} on {count(score[1], 'exam task')}." if score else "It took no exam."
    if not release.number:
        return f"It is your prompt alone, which later releases have to beat. {scored}"
    builds_on = _builds_on(all_of, release)
    tested = next((f"Its test gave {check.gain}." for check in release.checks if check.gain), scored)
    return f"It follows a change of your own, which needs no proof of a gain. {tested}{builds_on}"


def _builds_on(all_of: list[History], release: Release) -> str:
    """The proved release that the owner's changes were made to. A new agent that it harmed ends the line."""
    while release.origin is Origin.BASELINE and release.base is not None:
        if any(check.status == Status.DEMOTED for check in release.checks):
            return ""
        release = all_of[release.base].release
    if not release.gain:
        return ""
    return (
        f" It builds on release {release.number}, which passed the exam with {with_interval(release.gain)}."
    )


def _as_cheaper(release: Release) -> str:
    saving = release.saving
    return f" as cheaper: it {saving}, and loses less than {saving.margin:g} points" if saving else ""


def _notes(move: Move, live: History) -> Iterator[str]:
    if move.trial:
        yield f"Release {move.trial.release} has the rest."
    if move.rolled_back:
        undone = " and ".join(map(str, move.rolled_back))
        subject = f"Releases {undone} are" if move.rolled_back[1:] else f"Release {undone} is"
        yield f"{subject} rolled back, and will not go live by itself ({move.reason})."
    if move.cause is Cause.APPROVED and move.reason:
        yield f"Warning: {move.reason}."
    if move.cause is Cause.PROMOTED and not (live.proof and live.proof.status is Status.PASSED):
        yield f"In its trial, it was {move.reason}."


def _trial_so_far(store: Store, state: State) -> Iterator[str]:
    if state.open_proof:
        yield on_trial(store, state.open_proof)
    elif state.live and state.live.trial:
        with suppress(InputError):  # Broken settings or traces must not hide what is live.
            yield progress(store, state.live, read_settings(store.workspace).production)


def _waits(store: Store, release: Release, live: Move) -> str:
    if release.gain:
        how = _as_cheaper(release) or f", by {with_interval(release.gain)}"
        what = f"passed the exam{how}, and waits for approval"
    elif release.origin is Origin.BASELINE:
        what = "holds your edit, and waits for approval"
        what += next((f". Its test gave {check.gain}" for check in release.checks if check.gain), "")
    else:
        what = "is staged, and " + ("is not proved" if release.is_staged_by_tick else "has taken no exam")
    undone = undone_by(store, release, live)
    warning = f" Warning: {undone}." if undone else ""
    needs = release.notes if release.is_staged_by_tick else ()
    return " ".join([f"Release {release.number} {what}.{warning}", *needs])


def _steps(store: Store, state: State, live: History, waiting: Sequence[Release]) -> Iterator[str]:
    assert state.live
    number = live.release.number
    if state.live.cause is Cause.APPROVED and state.live.reason:
        yield f"`apexflow rollback` goes back to release {way_back(store)}."
    if state.plan:
        yield f"Tick {state.plan.tick} is running, or was cut off: `apexflow improve` finishes it."
    if state.live.trial or state.open_proof:
        yield "Keep recording outcomes in production, since they decide the trial."
    if state.live.trial:
        yield f"`apexflow approve {number}` gives it all of the traffic now."
    if waiting:
        yield _decide(waiting[0], state)
    yield from filter(None, (_edit_note(store), left_to_production(store, live.release)))
    with suppress(InputError, OSError):
        exported = read_export(store.workspace / EXPORT_FILE)
        served = state.serving or state.live
        if (exported.release, bool(exported.rest)) != (served.release, bool(served.trial)):
            yield f"{EXPORT_FILE} is out of date. If production reads it, run `apexflow export` again."
    last = next((each.release for each in read_applied(store.folder)), None)
    if last not in (None, number):
        yield f"Release {last} was the last to be applied. `apexflow apply` writes release {number}."
    elif last == number and is_reverted(store, number):
        yield f"Your files no longer hold release {number}, which is live. `apexflow apply` writes it again."
        if number:
            yield "`apexflow rollback` withdraws it."


def _decide(release: Release, state: State) -> str:
    read = f"`apexflow log {release.number}` shows release {release.number}"
    approve = f"`apexflow approve {release.number}`"
    if not release.is_staged:
        return f"{read}, and {approve} puts it live."
    if release.is_staged_by_tick or state.staged_tried:
        return f"{read}. Add tasks to prove a gain, or send it to production unproved with {approve}."
    return (
        f"{read}. `apexflow improve` tests its parts on your tasks, "
        f"and {approve} sends it to production untested."
    )


def _edit_note(store: Store) -> str | None:
    try:
        return edit_note(store, *release_profile(store, "live"))
    except AlteredError:
        return None
