"""The commands that write a file for others to use."""

from pathlib import Path
from typing import Annotated

import typer

from apexflow.cli.console import show, show_json, working
from apexflow.cli.options import Commands, Json, Release
from apexflow.cli.reading import workspace
from apexflow.core.errors import InputError
from apexflow.releases.history import histories
from apexflow.releases.served import FORMAT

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


def export(path: Output = Path("release.json"), release: Release = "live", as_json: Json = False) -> None:
    """Write a release as one JSON file, which `load` or any other language can render from."""
    from apexflow.releases.export import exported

    store = workspace()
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
    show([*lines])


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
    from apexflow.store.files import atomic

    with atomic(path.resolve()) as draft:
        draft.write_bytes(text.encode(errors="replace"))


COMMANDS: Commands = {"report": report, "export": export}
