"""Files as they were at a revision in git."""

import os
import subprocess
from pathlib import Path

from apexflow.core.errors import InputError


class Revision:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        if not name or name.startswith("-"):
            raise InputError(f"{name!r} is not a revision. Give one such as git:HEAD or git:origin/main.")
        found = self._git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        self._commit = found.stdout.decode().strip()
        if found.returncode or not self._commit.isalnum():
            said = found.stderr.decode(errors="replace").strip().partition("\n")[0]
            advice = "Check its name. In CI, fetch it first, since a shallow clone has no other commit"
            raise InputError(f"git finds no revision {name!r} from {folder}. {said or advice}.")

    def read(self, name: str) -> bytes | None:
        """By its name from the folder. A link within the repository is followed. None if there was none."""
        path = Path(os.path.relpath(self._folder / name, self._folder)).as_posix()
        found = self._git("cat-file", "--batch", "--follow-symlinks", given=f"{self._commit}:./{path}\n")
        header, _, content = found.stdout.partition(b"\n")
        return content[:-1] if header.split()[1:2] == [b"blob"] else None

    def _git(self, *words: str, given: str = "") -> "subprocess.CompletedProcess[bytes]":
        try:
            return subprocess.run(
                ["git", *words], cwd=self._folder, input=given.encode(), capture_output=True, check=False
            )
        except FileNotFoundError:
            raise InputError("git is not installed. Install it, or give the prompt as a file.") from None
