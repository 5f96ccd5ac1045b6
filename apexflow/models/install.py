"""Installs Ollama from conda-forge into the user's cache."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
from filelock import FileLock

from apexflow.core.errors import OutageError

VERSIONS = ">=0.24"


def cache_folder() -> Path:
    folder = Path(os.environ.get("APEXFLOW_CACHE") or platformdirs.user_cache_dir("apexflow"))
    folder = folder.expanduser().resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def install_ollama(say: Callable[[str], None]) -> Path:
    """The program's path. Only the first call installs it."""
    prefix = cache_folder() / "ollama"
    finished = prefix / ".installed"
    with FileLock(cache_folder() / "install.lock"):
        if not finished.exists():
            say(f"Ollama was not found. Installing it from conda-forge into {prefix}")
            try:
                # In a thread of its own, because a notebook's thread already runs an event loop.
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(asyncio.run, _install(prefix)).result()
            except Exception as error:  # rattler's exceptions share no base class
                raise OutageError(
                    f"Ollama could not be installed from conda-forge: {error}\n"
                    "Check the network, or install it from https://ollama.com/download."
                ) from error
            finished.touch()
    return prefix / "bin" / "ollama"


async def _install(prefix: Path) -> None:
    import rattler

    downloads = cache_folder() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        [f"ollama {VERSIONS} cpu*"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
