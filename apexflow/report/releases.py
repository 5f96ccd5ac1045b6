"""What a release changed, from which traces, what was measured, and what each check said."""

from collections.abc import Iterator, Sequence
from difflib import unified_diff
from typing import Any

from apexflow.core.examples import Entry
from apexflow.core.profile import Profile, describe
from apexflow.core.proof import Proof
from apexflow.core.records import Cause, Move, Origin
from apexflow.core.values import Value, clip
from apexflow.releases.history import History, histories, measured, readable_profile
from apexflow.releases.proving import how_it_ended, on_trial
from apexflow.report.graph import NOT_RUN, runs_graph
from apexflow.report.page import Bullets, Code, Heading, Page
from apexflow.report.requests import PerRequest, adds_line, measured_line, per_request
from apexflow.report.summary import NOTHING, changes_between, in_words
from apexflow.report.ticks import check_line
from apexflow.slots.health import health_of
from apexflow.store.store import Store

CITED, EXAMPLES = 5, 3
DAMAGED = "Not known: the file of release {} is missing or damaged."
CAUSES = {
    Cause.BASELINE: "went live as the owner's own change",
    Cause.PASSED: "went live by passing the exam",
    Cause.APPROVED: "was approved by hand",
    Cause.PROMOTED: "took all of the traffic",
    Cause.ROLLBACK: "went live again",
}


class Diff(Value):
    before: int
    after: int
    changes: list[str]
    lines: list[str]
    """The owner's own edits, as a unified diff."""


def diff(store: Store, before: int | str | None, after: int | str) -> Diff:
    """With no `before`: against the release that was live when `after` was made."""
    new = store.release(after)
    old = store.release(before if before is not None else new.base or 0)
    was, now = store.profile(old.profile), store.profile(new.profile)
    changes = describe(was, now)
    if old.model and new.model and old.model != new.model:
        changes.append(f"~ your first model: {new.model}, in place of {old.model}")
    return Diff(before=old.number, after=new.number, changes=changes, lines=[*_edited_lines(was, now)])


def _edited_lines(before: Profile, after: Profile) -> Iterator[str]:
    old, new = before.own.by_name, after.own.by_name
    for name in dict.fromkeys([*old, *new]):
        was, now = old.get(name, "").splitlines(), new.get(name, "").splitlines()
        yield from unified_diff(was, now, name, name, lineterm="")


def diff_page(found: Diff) -> Page:
    heading = Heading(f"From release {found.before} to release {found.after}")
    text = "\n".join([*found.changes, *found.lines])
    return [heading, Code(text, "diff") if text else "Nothing changed."]


def log_page(store: Store, numbers: Sequence[int]) -> Page:
    all_of, means = histories(store), per_request(store)
    return [block for number in numbers for block in _release_page(store, all_of, number, means)]


def log_records(store: Store, numbers: Sequence[int]) -> list[dict[str, Any]]:
    all_of, means = histories(store), per_request(store)
    return [_record(store, all_of, number, means) for number in numbers]


def _record(store: Store, all_of: list[History], number: int, means: dict[str, PerRequest]) -> dict[str, Any]:
    each = all_of[number]
    before, profile = _profiles(store, all_of, number)
    return {
        "number": number,
        "status": each.status,
        "live": each.live,
        "time": each.time,
        "base": each.release.base,
        "replaced": each.replaced,
        "changes": diff(store, None, number).changes if before and profile else None,
        "entries": [entry for _, entry in _new_entries(before, profile)] if before and profile else None,
        "gain": each.release.gain,
        "saving": each.release.saving,
        "model": (profile and profile.setup.model) or each.release.model,
        "added_tokens": profile and profile.added_tokens,
        "per_request": means.get(each.release.profile),
        "rings": each.release.checks,
        "moves": each.moves,
        "proof": each.proof,
    }


def health_line(health: float, score: float | None) -> str:
    shown = "not measured" if score is None else f"{score:.2f} on exam tasks"
    return f"Score: {shown}. H: {health:.3f}, which only counts parts and says nothing of success."


def _release_page(store: Store, all_of: list[History], number: int, means: dict[str, PerRequest]) -> Page:
    each, release = all_of[number], all_of[number].release
    before, after = _profiles(store, all_of, number)
    page: Page = [Heading(f"Release {number}: {each.status}{', live' if each.live else ''}")]
    page.append(f"{each.time:%Y-%m-%d %H:%M} UTC. {_origin(each)} Agent: {release.agent}.")
    if each.replaced not in (None, release.base):
        replaced = all_of[each.replaced or 0].release
        lines = changes_between(store, replaced.profile, release.profile)
        page += [f"What changed from release {replaced.number}, which was live:", Bullets(lines or NOTHING)]
    if release.number:
        damaged = DAMAGED.format(release.base if after else number)
        lines = in_words(describe(before, after)) if before and after else [damaged]
        page += [f"What changed from release {release.base}:", Bullets(lines or NOTHING)]
    page += filter(
        None, (adds_line(store, release), measured_line(means, release, all_of[release.base or 0].release))
    )
    if before and after:
        if before.setup.topology != after.setup.topology and not runs_graph(store, release):
            page.append(NOT_RUN)
        entries = (source_line(*new) for new in _new_entries(before, after))
        if sources := [*entries, *_new_examples(before, after)]:
            page += ["Where it came from:", Bullets(sources)]
    if release.checks:
        page += ["What the checks said:", Bullets([check_line(check) for check in release.checks])]
    if release.gain:
        page.append(
            f"In the exam the score went from {release.gain.before:.2f} to {release.gain.after:.2f}. "
            "The exam stops as soon as a gain is proved, so the new score can be too high."
        )
    if each.proof:
        page.append(_trial_line(store, each.proof))
    if after:
        page.append(health_line(health_of(after), measured(all_of, number)))
    return [*page, Bullets([_move_line(number, move) for move in each.moves])] if each.moves else page


def _trial_line(store: Store, proof: Proof) -> str:
    if proof == store.state().open_proof:
        return on_trial(store, proof)
    if proof.status:
        return how_it_ended(proof)
    return f"Its trial against release {proof.against} in production was cut short."


def _profiles(store: Store, all_of: list[History], number: int) -> tuple[Profile | None, Profile | None]:
    base = all_of[all_of[number].release.base or 0]
    return readable_profile(store, base), readable_profile(store, all_of[number])


def _origin(each: History) -> str:
    if (release := each.release).is_staged_by_tick:
        return f"Staged after tick {release.tick} on top of release {release.base}. {' '.join(release.notes)}"
    return {
        Origin.BASELINE: " ".join(each.release.notes) or "The owner's prompt alone.",
        Origin.CYCLE: f"Staged by a cycle on top of release {each.release.base}, with no exam.",
        Origin.TICK: f"Made by tick {each.release.tick} on top of release {each.release.base}.",
    }[each.release.origin]


def _new_entries(before: Profile, after: Profile) -> list[tuple[str, Entry]]:
    known = before.entries()
    return [(key[0], entry) for key, entry in after.entries().items() if key not in known]


def source_line(name: str, entry: Entry) -> str:
    traces = [source.trace for source in entry.sources]
    more = f" and {len(traces) - CITED} more" if len(traces) > CITED else ""
    cited = f"from traces {', '.join(traces[:CITED])}{more}" if traces else "given by the caller"
    cited = f"shared from {entry.origin}" if entry.origin else cited
    return f'{name} "{entry.shown}" ({cited}). {entry.cause}'.strip()


def _new_examples(before: Profile, after: Profile) -> list[str]:
    old = set(before.all_examples())
    new = [example for example in after.all_examples() if example not in old]
    lines = [
        f'example "{clip(e.input, 70)}" → "{clip(e.output, 40)}" (from {e.source.trace})'
        for e in new[:EXAMPLES]
    ]
    return [*lines, f"{len(new) - EXAMPLES} more examples"] if len(new) > EXAMPLES else lines


def _move_line(number: int, move: Move) -> str:
    what = CAUSES[move.cause] if move.release == number else f"gave way to release {move.release}"
    share = f", for {move.trial.share:.0%} of the traffic" if move.trial else ""
    return f"{move.time:%Y-%m-%d %H:%M} UTC: it {what}{share}{': ' + move.reason if move.reason else ''}."
