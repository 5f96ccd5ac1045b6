"""The two sides of a comparison: each a release, a file, a revision in git or a model."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from apexflow.core.errors import InputError
from apexflow.core.profile import Profile
from apexflow.core.progress import say
from apexflow.core.settings import FILE, STARTER_PROMPT, Settings, read_settings, read_text
from apexflow.core.slot import SLOTS
from apexflow.core.texts import Texts
from apexflow.files.revision import Revision
from apexflow.releases.baseline import release_profile
from apexflow.releases.own_texts import on_texts, read_files, read_own
from apexflow.store.store import Store

GIT, MODEL = "git:", "model:"
DATA = (".json", ".jsonl", ".csv", ".toml")
FORMS = "Give a release's number, live, latest, a file, git:REV or model:NAME."


@dataclass(frozen=True)
class Side:
    title: str
    profile: Profile
    note: str | None = None


def read_sides(store: Store, settings: Settings, first: str, second: str) -> tuple[Side, Side]:
    """What a side does not name it takes from the other, so that the two differ only in what was asked."""
    releases = {name: _release(store, name) for name in (first, second) if _is_release(name)}
    base = next(iter(releases.values()), None)
    sides = releases | {
        name: _texts(store, settings, name, base)
        for name in (first, second)
        if name not in releases and not name.startswith(MODEL)
    }
    base = next(iter(sides.values()), None) or _release(store, "live")
    sides |= {name: _model(name, base) for name in (first, second) if name not in sides}
    return sides[first], sides[second]


def _is_release(name: str) -> bool:
    return name.isdecimal() or name.lower() in ("live", "latest")


def _release(store: Store, name: str) -> Side:
    number, profile = release_profile(store, name)
    if store.state().live is None:
        return Side("your files as they are now, since there is no release here", profile)
    return Side(f"release {number}" + ("" if name.isdecimal() else f" ({name.lower()})"), profile)


def _model(name: str, base: Side) -> Side:
    """What was trained is a model of its own, which would be run in place of the one that is named."""
    if not (model := name.removeprefix(MODEL).strip()):
        raise InputError(f"{name!r} names no model. {FORMS}")
    profile = base.profile.with_value("model", model)
    title = f"the model {model}, with {base.title}"
    for slot in (slot for slot in SLOTS if slot.trains and profile.value(slot.name) != slot.default):
        profile = profile.with_value(slot.name, slot.default)
        title = f"{title} less its {slot.name}"
    return Side(title, profile)


def _texts(store: Store, settings: Settings, name: str, release: Side | None) -> Side:
    def read(given: Settings, prompt: str | None = None) -> Texts:
        """Beside a release, what `apply` wrote is taken out, or the agent would get it twice."""
        return (read_own if release else read_files)(store, given, prompt)

    note = None
    if name.startswith(GIT):
        with TemporaryDirectory() as folder:
            try:
                then = _checked_out(Revision(store.workspace, name.removeprefix(GIT)), settings, Path(folder))
                title = f"your files at {name.removeprefix(GIT)}"
                own = read(then)
            except InputError as error:
                raise InputError(f"{name}: {error}".replace(f"{folder}/", "")) from error
        if then.agent_name != settings.agent_name:
            note = f"At {name} the agent was {then.agent_name}. Both sides run the agent as it is now."
    elif _is_own(store, settings, Path(name)):
        title, own = "your files as they are now", read(settings)
    else:
        title = f"{name} as the prompt"
        own = read(settings, _prompt(Path(name), settings))
    if not release:
        return Side(title, Profile.bare(own), note=note)
    learned = (
        f", with what {release.title} learned" if release.profile != Profile.bare(release.profile.own) else ""
    )
    return Side(title + learned, on_texts(store, release.profile, own), note=note)


def _is_own(store: Store, settings: Settings, path: Path) -> bool:
    names = filter(None, (settings.agent.prompt, settings.agent.tools, *settings.agent.texts.values()))
    return path.resolve() in {(store.workspace / name).resolve() for name in names}


def _prompt(path: Path, settings: Settings) -> str:
    if not path.exists():
        raise InputError(f"There is no file {path}. {FORMS}")
    if path.suffix.lower() in DATA and path.suffix != Path(settings.agent.prompt).suffix:
        raise InputError(
            f"{path} would be read as the prompt, and does not look like one. To test a change of your tools "
            f"or other texts, make it in place, and run `apexflow compare git:HEAD {settings.agent.prompt}`."
        )
    if (text := read_text(path, "its name")).strip() == STARTER_PROMPT.strip():
        say(f"Warning: {path} holds the placeholder from `init`. Your prompt is {settings.agent.prompt}.")
    return text


def _checked_out(revision: Revision, settings: Settings, folder: Path) -> Settings:
    """The settings of that time, since a file may have moved, with the names of copies in `folder`."""

    def copy(name: str) -> str:
        if (content := revision.read(name)) is None:
            raise InputError(f"{name} is not in that revision. Commit it, or give a revision that has it.")
        (path := folder / quote(name, safe="")).write_bytes(content)
        return str(path)

    if revision.read(FILE) is not None:
        copy(FILE)
    then = read_settings(folder) if (folder / FILE).exists() else settings
    files = {
        "prompt": copy(then.agent.prompt),
        "texts": {name: copy(file) for name, file in then.agent.texts.items()},
        "tools": then.agent.tools and copy(then.agent.tools),
    }
    agent = then.agent.model_copy(update=files)
    return then.model_copy(update={"agent": agent, "production": settings.production})
