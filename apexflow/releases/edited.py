"""What the owner should know of an edit of theirs, beyond its test."""

import re
from collections.abc import Iterator

from apexflow.core.edit import Edit
from apexflow.core.profile import Profile
from apexflow.core.texts import Texts
from apexflow.releases.block import MARK
from apexflow.releases.history import ReleaseStatus, histories
from apexflow.releases.own_texts import edits_left
from apexflow.store.applied import read_applied
from apexflow.store.store import Store

CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.M)


def remarks_on(live: Profile, edited: Profile) -> Iterator[str]:
    if rewritten := [each.shown for each in _lost(live, edited) if not _still_fits(each, live, edited)]:
        yield f"This is dropped, since you rewrote its passage: {'; '.join(rewritten)}"
    if MARK.search(edited.own.whole):
        yield (
            "Its marked block is not as `apexflow apply` wrote it, so it counts as your own words, "
            "in place of the rules and principles that were written there"
        )


def reasons_to_wait(store: Store, live: Profile, edited: Profile) -> Iterator[str]:
    """Signs that the files are not as the owner means them to be, which no test need show."""
    own = edited.own
    if _conflicts(own) > _conflicts(live.own):
        yield "It has the marks of a merge conflict"
    if undone := [each.shown for each in _rolled_back_edits(store, own, live)]:
        yield f"It still has what `apply` wrote from a release that was rolled back: {'; '.join(undone)}"
    if lacking := [each.shown for each in _lost(live, edited) if _still_fits(each, live, edited)]:
        yield (
            f"This is dropped, since `apply` wrote it and your files lack it: {'; '.join(lacking)}. "
            "If it is on another branch, merge that first"
        )


def _conflicts(texts: Texts) -> int:
    """A prompt may show some on purpose."""
    return sum(len(CONFLICT.findall(text)) for text in texts.by_name.values())


def _gone(live: Profile, edited: Profile) -> list[Edit]:
    return [each for each in live.all_edits() if each not in edited.all_edits()]


def _lost(live: Profile, edited: Profile) -> list[Edit]:
    gone = _gone(live, edited)
    return [e for e in gone if e.text in live.setup.texts.whole and e.text not in edited.own.whole]


def _still_fits(edit: Edit, live: Profile, edited: Profile) -> bool:
    """Whether its passage is there, or that of an earlier edit which wrote its passage."""
    gone = (each for each in _gone(live, edited) if each.where == edit.where)
    return any(not each.flaw_in(edited.own) for each in gone if each == edit or edit.old in each.text)


def _rolled_back_edits(store: Store, own: Texts, live: Profile) -> Iterator[Edit]:
    """They must not go live again as the owner's. A later `apply` may have undone them only on another
    branch, but where their passage is back, their words are the owner's to use."""
    releases = {each.release.number: each for each in histories(store)}
    for at, number in enumerate(dict.fromkeys(each.release for each in read_applied(store.folder))):
        if (applied := releases.get(number)) and applied.status is ReleaseStatus.ROLLED_BACK:
            for edit in edits_left(store.profile(applied.release.profile), own, live):
                if not at or edit.old in edit.text or edit.old not in own.by_name.get(edit.where, ""):
                    yield edit
