"""The commands that show releases, move the live pointer, and write a release or a report to a file."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from apexflow.cli.console import Commands, Json, Release, show, show_json, warn, working
from apexflow.cli.reading import released, workspace
from apexflow.core.characters import hidden, printable
from apexflow.core.errors import InputError
from apexflow.core.settings import read_settings
from apexflow.core.weights import is_tuned
from apexflow.models.embedder import how_to_fetch
from apexflow.releases.history import histories
from apexflow.releases.served import EXPORT_FILE, FORMAT

Which = Annotated[str | None, typer.Argument(metavar="[N]", show_default=False)]


def log(release: Which = None, as_json: Json = False) -> None:
    """Explain release N, or every release: what changed, from which traces, and what each check said."""
    from apexflow.report.releases import log_page, log_records

    store = workspace()
    numbers = [store.release(release).number] if release else range(store.state().releases)[::-1]
    show_json(log_records(store, numbers)) if as_json else show(
        log_page(store, numbers) or ["There is no release yet."]
    )


def diff(
    first: Annotated[str | None, typer.Argument(metavar="[A]", show_default=False)] = None,
    second: Annotated[str | None, typer.Argument(metavar="[B]", show_default=False)] = None,
    as_json: Json = False,
) -> None:
    """Show what changed from release A to B. With one release, or none for the latest: what it changed."""
    from apexflow.report import releases

    found = releases.diff(workspace(), first if second else None, second or first or "latest")
    show_json(found) if as_json else show(releases.diff_page(found))


def prompt(release: Release = "live", as_json: Json = False) -> None:
    """Print a release's system prompt. With --json, its examples, graph, named texts and tools too."""
    from apexflow.releases.baseline import release_profile
    from apexflow.releases.serving import model_of

    number, profile = release_profile(store := released(), release)
    model = model_of(store, profile, store.release(number) if store.state().live else None)
    text = profile.setup.system_prompt
    if as_json:
        show_json(
            {
                "release": number,
                "system_prompt": text,
                "examples": profile.setup.examples,
                "topology": profile.setup.topology,
                **profile.setup.texts.for_request(),
                **({"model": model} if model else {}),
            }
        )
        return
    # A file or a pipe gets the owner's own words as they are.
    if (found := hidden(text)) and (sys.stdout.isatty() or found - hidden(profile.own.whole)):
        warn("The prompt holds control or invisible characters, shown as \ufffd. --json has the exact text.")
        text = printable(text)
    print(text, end="" if text.endswith("\n") else "\n")
    if profile.setup.examples.fixed or profile.setup.examples.pool:
        print(f"Examples follow as earlier turns: {profile.setup.examples}.", file=sys.stderr)


def approve(release: Which = None, as_json: Json = False) -> None:
    """Put release N live by hand: by default, the latest. Its text is scanned first."""
    from apexflow.cli.prefect_home import announce
    from apexflow.releases import proving, weights
    from apexflow.report.summary import summary_page

    store = workspace()
    with working():
        move = proving.approve(store, release or "latest", read_settings(store.workspace).production)
        weights.restore(store)
    show_json(move) if as_json else show(summary_page(store))
    announce(store)


def rollback(release: Which = None, as_json: Json = False) -> None:
    """Go back to release N: by default, the last one before this that had all of the traffic."""
    from apexflow.cli.prefect_home import announce
    from apexflow.releases import moves, weights
    from apexflow.report.summary import summary_page

    move = moves.rollback(store := workspace(), release)
    with working():
        weights.restore(store)
    show_json(move) if as_json else show(summary_page(store))
    announce(store)


Output = Annotated[Path, typer.Argument(metavar="[PATH]", help="The file to write.")]


def report(path: Output = Path("report.html"), as_json: Json = False) -> None:
    """Write one HTML page on the releases, their evidence, the failures and the budget. It works offline."""
    from apexflow.report.html.document import MARK, document
    from apexflow.store.inbox import drain_if_free

    store = workspace()
    _check_replaceable(path, MARK, "a report")
    with working():
        drain_if_free(store)
        _write(path, document(store))
    show_json({"path": str(path.resolve())}) if as_json else show([f"Wrote {path.resolve()}"])


def export(path: Output = Path(EXPORT_FILE), release: Release = "live", as_json: Json = False) -> None:
    """Write a release as one JSON file, which `load` or any other language can render from."""
    from apexflow.core.settings import read_settings
    from apexflow.releases.moves import exported
    from apexflow.report.graph import left_to_production

    store = released()
    _check_replaceable(path, FORMAT, "an exported release")
    served = exported(store, release)
    _write(path, served.model_dump_json(indent=2) + "\n")
    status = all_of[served.release].status if (all_of := histories(store)) else "baseline"
    if as_json:
        show_json({"path": str(path.resolve()), "release": served.release, "status": status})
        return
    lines = [f"Wrote release {served.release} ({status}) to {path.resolve()}"]
    if served.rest:
        lines.append(f"It has {served.share:.0%} of the traffic, and release {served.rest.release} the rest.")
    if all_of and (note := left_to_production(store, all_of[served.release].release)):
        lines.append(note)
    with suppress(InputError):  # A release can be exported while the settings are broken.
        if served.version > (allowed := read_settings(store.workspace).production.format or served.version):
            lines.append(
                f"Warning: it has version {served.version}, which readers of `format = {allowed}` will "
                "refuse. Upgrade them, or export an earlier release."
            )
    if served.model and is_tuned(served.model):
        lines.append(f"It names the model {served.model}, which is in Ollama and not in the file.")
    lines += [
        f"Production needs the embedder that it names. {how_to_fetch(name)}"
        for name in sorted(served.embedders)
    ]
    show([*lines])


def apply(
    release: Release = "live",
    to: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The file for rules and principles, in place of the prompt's."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a release's edits into your files, and its rules and principles into one marked block."""
    from apexflow.releases import apply as applying

    done = applying.apply(workspace(), release, to)
    which = f"release {done.release} ({done.status})"
    news = f"Wrote {which} into {', '.join(done.changed)}." if done.changed else ""
    show_json(done) if as_json else show([news or f"There is nothing to change for {which}.", *done.notes])


def _check_replaceable(path: Path, mark: str, kind: str) -> None:
    """`apexflow export tasks.jsonl` must not cost the owner their tasks."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if not (start := file.read(1000)) or mark.encode() in start:
                return
    raise InputError(f"{path} exists, and is not {kind}. Give the name of another file, or remove it.")


def _write(path: Path, text: str) -> None:
    from apexflow.store.files import write_owners

    write_owners(path, text.encode(errors="replace"))


COMMANDS: Commands = {
    "log": log,
    "diff": diff,
    "prompt": prompt,
    "approve": approve,
    "rollback": rollback,
    "report": report,
    "export": export,
    "apply": apply,
}
