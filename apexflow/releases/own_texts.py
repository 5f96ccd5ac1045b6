"""The owner's texts, read from their files."""

from apexflow.core.edit import Edit
from apexflow.core.examples import Entry
from apexflow.core.profile import Profile
from apexflow.core.settings import Settings, read_text
from apexflow.core.texts import Texts
from apexflow.files.tools import read_tools
from apexflow.releases.block import MARK, Marked, key_of
from apexflow.releases.history import last_edit, release_profiles
from apexflow.store.applied import read_applied
from apexflow.store.store import Store


def read_own(store: Store, settings: Settings, prompt: str | None = None) -> Texts:
    """Without what `apply` has written into them, which is no edit of the owner's."""
    found = read_files(store, settings, prompt)
    if not (applied := read_applied(store.folder)) or store.is_empty:
        return found
    blocks, own = {each.block for each in applied}, dict(found.by_name)
    for name, text in own.items():
        if (marked := Marked.of(text)).body is not None and key_of(marked.body) in blocks:
            own[name] = marked.words
    edit, profiles = last_edit(store).release, release_profiles(store)
    latest = store.profile(edit.profile).own.by_name
    for each in (each for each in applied if each.release in profiles):
        profile = profiles[each.release]
        for name, base in profile.own.by_name.items():
            # Once the owner has edited a text further, what was applied to it is a part of their own.
            is_overtaken = edit.number >= each.releases and latest.get(name) != base
            if own.get(name) == profile.setup.texts.by_name[name] and not is_overtaken:
                found = found.changed({name: base})
                del own[name]
    return found.changed(own)


def on_texts(store: Store, profile: Profile, own: Texts) -> Profile:
    """The profile on the owner's texts as they are now. Once the owner changes a text that `apply` wrote, the
    file alone says what has become of its edits, or of a block that the owner has changed. Made again, they
    would double a line or bring one back."""
    if profile.own != own and (applied := read_applied(store.folder)):
        last = release_profiles(store).get(applied[0].release, Profile.bare(own))
        then, before, now = last.own.by_name, profile.own.by_name, own.by_name
        written: list[Entry] = [
            e for e in last.all_edits() if then.get(e.where) == before.get(e.where) != now.get(e.where)
        ]
        if MARK.search(own.whole) and not MARK.search(profile.own.whole):
            written += (each for each in last.entries().values() if not isinstance(each, Edit))
        profile = profile.keeping(lambda part: part not in written)
    return profile.with_texts(own)


def edits_left(applied: Profile, own: Texts, profile: Profile) -> list[Edit]:
    """The edits of an applied release that are in the owner's texts, and that `profile` lacks."""
    return [
        edit
        for edit in applied.all_edits()
        if edit.is_made_in(own, applied.own) and not edit.is_made_in(profile.setup.texts, applied.own)
    ]


def read_files(store: Store, settings: Settings, prompt: str | None = None) -> Texts:
    """As they stand. A `prompt` that is given takes the place of its file."""
    agent, workspace = settings.agent, store.workspace
    for key in ("texts", "tools", "models"):
        if getattr(agent, key):
            store.need_format(3, settings.production.format, f"`{key}` under [agent]")
    return Texts(
        read_text(workspace / agent.prompt, "`prompt` under [agent]") if prompt is None else prompt,
        {name: read_text(workspace / file, "`texts` under [agent]") for name, file in agent.texts.items()},
        read_tools(workspace / agent.tools) if agent.tools else (),
    )
