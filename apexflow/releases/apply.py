"""`apply`: a release's edits go into the owner's files, and its rules and principles into a marked block.

It replaces only words that it wrote, or that the release edits. It writes every file, or refuses them all.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from apexflow.core.errors import InputError
from apexflow.core.profile import Profile
from apexflow.core.settings import Settings, read_settings
from apexflow.core.texts import PROMPT, TOOL, Texts, text_title
from apexflow.core.topology import Topology
from apexflow.core.values import Value
from apexflow.files.rewriting import plain, read_exactly, respelled, with_descriptions
from apexflow.releases.block import BEGIN, END, MARK, Marked, body_of, key_of
from apexflow.releases.history import History, ReleaseStatus, histories, release_profiles
from apexflow.releases.moves import check_text
from apexflow.releases.own_texts import edits_left, read_files, read_own
from apexflow.store.applied import Application, note_applied, read_applied
from apexflow.store.files import write_owners
from apexflow.store.store import Store

PROSE = ("", ".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst", ".prompt")
UNTOUCHED = "No file was changed."


class Applied(Value):
    release: int
    status: ReleaseStatus
    changed: list[str]
    """The files."""
    notes: list[str]


def apply(store: Store, which: int | str = "live", to: Path | None = None) -> Applied:
    settings, release = read_settings(store.workspace), store.release(which)
    profile = store.profile(release.profile)
    history = histories(store)[release.number]
    check_text(store, release, "be applied")
    with store.writing() as state:
        to = to or _last_target(store)
        files = Rewrite(store, settings, release.number, profile, read_own(store, settings))
        new = files.changes(to)
        # First, so that the files are known, and the same command finishes, if this one is cut off.
        target = os.path.relpath(to.resolve(), store.workspace) if to else None
        made = Application(
            release=release.number, block=key_of(files.body), releases=state.releases, to=target
        )
        note_applied(store.folder, made)
        for path, data in new.items():
            write_owners(path, data)
    return Applied(
        release=release.number,
        status=history.status,
        changed=list(map(files.shown, new)),
        notes=[*files.notes, *_caveats(store, history, profile)],
    )


def is_reverted(store: Store, number: int) -> bool:
    """Whether the files are again as they were before this release was applied, as after `git revert`."""
    with suppress(InputError):
        settings = read_settings(store.workspace)
        profile = store.profile(store.release(number).profile)
        if (own := read_own(store, settings)) == profile.own:
            return bool(Rewrite(store, settings, number, profile, own).changes(_last_target(store)))
    return False


def _last_target(store: Store) -> Path | None:
    last = next((each.to for each in read_applied(store.folder)), None)
    return store.workspace / last if last else None


@dataclass
class Rewrite:
    store: Store
    settings: Settings
    number: int
    profile: Profile
    own: Texts
    """What the files hold of the owner's own."""
    notes: list[str] = field(default_factory=list)

    @property
    def body(self) -> str:
        return body_of(self.profile.setup.sections)

    def changes(self, to: Path | None) -> dict[Path, bytes]:
        return {path: data for path, data in self._contents(to) if data != _bytes(path)}

    def _contents(self, to: Path | None) -> Iterator[tuple[Path, bytes]]:
        """Links are followed, since CLAUDE.md is often one to AGENTS.md."""
        agent, workspace = self.settings.agent, self.store.workspace
        paths = {name: (workspace / f).resolve() for name, f in {PROMPT: agent.prompt, **agent.texts}.items()}
        target = to.resolve() if to else paths[PROMPT]
        self._check_files(paths, target)
        for name, path in paths.items():
            yield path, self._prose(path, name, takes_block=path == target)
        if target not in paths.values():
            yield target, self._prose(target, None, takes_block=True)
        if agent.tools:
            yield (path := (workspace / agent.tools).resolve()), self._tools(path)

    def shown(self, path: Path) -> str:
        workspace = self.store.workspace
        return str(path.relative_to(workspace) if path.is_relative_to(workspace) else path)

    def _check_files(self, paths: dict[str, Path], target: Path) -> None:
        if target not in paths.values() and (target.is_dir() or target.suffix.lower() not in PROSE):
            raise InputError(
                f"{self.shown(target)} is not a file of instructions. Give --to one of your texts, "
                "or a Markdown or text file such as AGENTS.md."
            )
        if len(set(paths.values())) < len(paths):
            raise InputError("Two texts under [agent] are the same file. Give each a file of its own.")
        for name, text in self.profile.setup.texts.by_name.items():
            if name not in self.own.by_name and text != self.profile.own.by_name[name]:
                raise InputError(
                    f"Release {self.number} edits {text_title(name)}, which your files no longer have. "
                    f"{UNTOUCHED} Put it back, or run `apexflow improve` to make a release without it."
                )

    def _prose(self, path: Path, name: str | None, *, takes_block: bool) -> bytes:
        """`name` is None for a file that is none of the agent's texts."""
        written = read_exactly(path)
        found = Marked.of(text := plain(written))
        if found.body is not None and key_of(found.body) not in self._known_blocks():
            found = Marked(text)
        if takes_block and MARK.search(found.words):
            raise InputError(
                f"The block in {self.shown(path)} is not as `apexflow apply` wrote it from this workspace. "
                f"{UNTOUCHED} To keep it as your own text, run `apexflow improve`, and then delete the lines "
                f"{BEGIN} and {END}. Or delete the whole block."
            )
        body = self.body if takes_block else found.body or ""
        words = found.words
        if name is not None:
            words = self._words(path, name, words, key_of(body) != key_of(found.body or ""))
        if takes_block and MARK.search(words):
            raise InputError(
                f"An edit of release {self.number} contains {BEGIN} or {END}, "
                f"which only `apexflow apply` may write. {UNTOUCHED}"
            )
        if (words, key_of(body)) != (found.words, key_of(found.body or "")):
            written = respelled(written, found.holding(words, body))
        return written.encode(errors="surrogateescape")

    def _words(self, path: Path, name: str, found: str, block_changes: bool) -> str:
        own, base = self.own.by_name[name], self.profile.own.by_name.get(name)
        wanted = self.profile.setup.texts.by_name.get(name)
        if wanted is not None and (own == base or found == wanted):
            return wanted
        is_seen = any(own == each.own.by_name.get(name) for each in release_profiles(self.store).values())
        lacks_edits = wanted != base and not (is_seen and self._are_made([name]))
        if lacks_edits or found != own or (block_changes and not is_seen):
            raise self._unknown(path, [name])
        self._leave_alone(path, [name])
        return found

    def _tools(self, path: Path) -> bytes:
        written = read_exactly(path)
        found = read_files(self.store, self.settings)
        wanted, base, own = self.profile.setup.texts, self.profile.own, self.own
        names = [name for name in own.by_name if name.startswith(TOOL)]
        if base.tools != own.tools and wanted.tools != found.tools:
            is_seen = any(own.tools == each.own.tools for each in release_profiles(self.store).values())
            if not is_seen and (wanted.tools != base.tools or found.tools != own.tools):
                raise self._unknown(path, names)
            theirs = [name for name in names if own.by_name[name] != base.by_name.get(name)]
            if not self._are_made(theirs) or any(found.by_name[name] != own.by_name[name] for name in theirs):
                raise self._unknown(path, names)
            self._leave_alone(path, theirs)
            names = [name for name in names if name not in theirs]
        return with_descriptions(written, found, {name: wanted.by_name[name] for name in names}).encode()

    def _are_made(self, names: list[str]) -> bool:
        """Whether the owner's words for these texts have taken in all of the release's edits."""
        edits = (each for each in self.profile.all_edits() if each.where in names)
        return all(each.is_made_in(self.own, self.profile.own) for each in edits)

    def _known_blocks(self) -> set[str]:
        return {key_of(self.body), *(each.block for each in read_applied(self.store.folder))}

    def _unknown(self, path: Path, names: list[str]) -> InputError:
        refusal = (
            f"{self.shown(path)} has changes that release {self.number} does not know. {UNTOUCHED} "
            "Undo them, or run `apexflow improve` (with no tasks, `apexflow cycle`), which takes them "
            "into a release, and apply that one."
        )
        return InputError(" ".join([refusal, *self._edits_left(path, names)]))

    def _leave_alone(self, path: Path, names: list[str]) -> None:
        kept = f"{self.shown(path)} has changes of yours that release {self.number} lacks. They are kept."
        self.notes += [kept, *self._edits_left(path, names)]

    def _edits_left(self, path: Path, names: list[str]) -> list[str]:
        """An edit that was applied earlier is not taken out of a text that the owner has changed since."""
        profiles = release_profiles(self.store)
        applied = (profiles[e.release] for e in read_applied(self.store.folder) if e.release in profiles)
        left = dict.fromkeys(edit for each in applied for edit in edits_left(each, self.own, self.profile))
        return [
            f"Warning: {self.shown(path)} still has an edit that `apply` wrote, and that release "
            f"{self.number} lacks. You have changed the file since, so take it out by hand: {edit.shown}"
            for edit in left
            if edit.where in names
        ]


def _bytes(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _caveats(store: Store, history: History, profile: Profile) -> Iterator[str]:
    """Where the files now differ from what is served, or from what was proved."""
    number = history.release.number
    live = store.state().live
    setup = profile.setup
    assert live
    if tried := store.state().open_proof:
        yield f"Release {tried.release} is being proved in production, and files take no part in that trial."
    if not history.live:
        yield f"Release {number} is not live: the loop and `load` go on from release {live.release}."
    elif live.trial:
        yield f"It is on trial with {live.trial.share:.0%} of the traffic, but files give it all."
    if setup.model:
        yield f"It runs on the model {setup.model}, which no file holds. Have your agent use that model."
    parts = {"examples": setup.examples.fixed or setup.examples.pool, "graph": setup.topology != Topology()}
    if lacking := " and ".join(name for name, is_held in parts.items() if is_held):
        proof = " Its proof rested on all of it, so the files alone may gain less."
        is_proved = history.status is ReleaseStatus.PASSED
        yield (
            f"The release's {lacking} cannot be written into files."
            f"{proof * is_proved} `load` and `apexflow export` hold the whole release."
        )
