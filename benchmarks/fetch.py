"""Downloads the public data that the benchmarks read, from its publishers.

python -m benchmarks.fetch FOLDER
"""

import csv
import hashlib
import io
import json
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Annotated, NamedTuple

import httpx
import typer

from apexflow.store.files import atomic

Get = Callable[[str], bytes]
TOOLS = (
    *("ResearchFinder", "ResearchHelper", "TripTool", "TripAdviceTool", "MapTool", "HousePurchasingTool"),
    *("HouseRentingTool", "PDF&URLTool", "URLTool", "web_scraper", "WebsiteTool", "SEOTool"),
)


def lines(rows: Iterable[tuple[str, str, str]], ensure_ascii: bool) -> bytes:
    tasks = ({"id": key, "input": text, "expected": label} for key, text, label in rows)
    return "".join(json.dumps(task, ensure_ascii=ensure_ascii) + "\n" for task in tasks).encode()


def clinc(name: str, get: Get) -> bytes:
    domain, splits = name.removesuffix(".jsonl"), json.loads(get("data_small.json"))
    intents = json.loads(get("domains.json"))[domain]
    rows = [
        (f"{split}-{number}", text, intent)
        for split in ("train", "val", "test")
        for number, (text, intent) in enumerate(splits[split])
        if intent in intents
    ]
    if domain in ("credit_cards", "home"):  # Our figures used this order, and a seeded draw depends on it.
        rows.sort(key=lambda row: row[2])
    return lines(rows, ensure_ascii=True)


def metatool(name: str, get: Get) -> bytes:
    if name == "tools.json":
        about = json.loads(get("plugin_des.json"))
        return json.dumps({tool: about[tool] for tool in TOOLS}, indent=1).encode()
    table = csv.DictReader(io.StringIO(get("data/all_clean_data.csv").decode(), newline=""))
    rows = [row for row in table if row["Tool"] in TOOLS]
    return lines(((f"q{n}", row["Query"], row["Tool"]) for n, row in enumerate(rows)), ensure_ascii=False)


class Source(NamedTuple):
    folder: str
    origin: str  # owner/repository/commit/folder
    sha256: dict[str, str]  # Of each file that our figures used, by its name.
    make: Callable[[str, Get], bytes] = lambda name, get: get(name)


BFCL = (
    "ShishirPatil/gorilla/6ea57973c7a6097fd7c5915698c54c17c5b1b6c8"
    "/berkeley-function-call-leaderboard/bfcl_eval/data"
)
INTERCODE = "princeton-nlp/intercode/c3e46d827cfc9d4c704ec078f7abf9f41e3191d8/data/results"
BASH = "ic_bash_multiturn_gpt-4_10_turns_fs"
SOURCES = (
    Source(
        "tasks/clinc150",
        "clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data",
        {
            "banking.jsonl": "4446e4332a346f1da1bb627c528b88e233ae4517ca97312f10462d2ee748acaa",
            "credit_cards.jsonl": "8090b64f3ff17f83c32fd2f3f3e80ed79994cb6806e46d83f8bbb3fdb5d63400",
            "home.jsonl": "5d3218ccfa5e9d3635bd5b0f2673386d561a7bfccb81ac86f00959ec1e358fd2",
            "travel.jsonl": "7008cba63f751af5a4ef2cae091ba6fdf4731da8736e49d1cf50ac588a99f8c4",
        },
        clinc,
    ),
    Source(
        "tasks/metatool",
        "HowieHwong/MetaTool/35e81bb7576826e980c80fed8f8c0a2b4a1e6fbb/dataset",
        {
            "queries.jsonl": "2accf62efc77d77762ae9992f9eeb0cc2a6a6e196d7b1e0bacb8b3972940399b",
            "tools.json": "319bf1b3f5c3f5f59bec1b095ce9e6139cc812b2095c16917304fa7c81b1f53b",
        },
        metatool,
    ),
    Source(
        "tasks/bbh",
        "suzgunmirac/BIG-Bench-Hard/9ee07bd481feebf959a6b59d61ea57bdcf30964d/bbh",
        {"sports_understanding.json": "63ca262858f6176864515cd8cf53cdaa40839ebecc155b726d77930855d167bf"},
    ),
    Source(
        "tasks/bfcl",
        BFCL,
        {
            "BFCL_v4_live_simple.json": "1af2ac87dca47556db7b7e37e51e28b459a38b594e3c7b3c792b4903598ca0c4",
            "BFCL_v4_simple_python.json": "82dd63ba502eb2520c6b5d1d9a5c4b590e03ff261565175561f6228a367d1991",
        },
    ),
    Source(
        "tasks/bfcl/possible_answer",
        f"{BFCL}/possible_answer",
        {
            "BFCL_v4_live_simple.json": "fec9cfa9744a936f9126981e85a2023da1e63e273eafebc81923a1162fad70ce",
            "BFCL_v4_simple_python.json": "90cd5bc653690ee8e459b5b3f3fc9458606f7f3fcbf795bb51b7dc581f8c86dc",
        },
    ),
    Source(
        "traces/tau-bench-airline",
        "sierra-research/tau-bench/59a200c6d575d595120f1cb70fea53cef0632f6b/historical_trajectories",
        {"gpt-4o-airline.json": "e9e6c0297660c537f83d4fd9c476ce7a9a86ecd2784874b7bfc13be598e37bfa"},
    ),
    Source(
        "traces/intercode",
        f"{INTERCODE}/bash/gpt-4",
        {
            f"{BASH}_1.json": "b7612e3a4733d497506caaf538ccb8c8900b60170de0e05b8dad6501d72004cc",
            f"{BASH}_2.json": "5f7e68b0e31d24fa2e3ffdbc68b2cc00104b59ebc8d210cda6a205efcfc64d15",
            f"{BASH}_3.json": "67108566fa3947f326df370c4cd355a0e37a067ae86d4d36e2f6e8e8587b4be6",
            f"{BASH}_4.json": "f5072705e8decd1a7f76f6d8f04a9dd32ad1c05e2401d49d8eacc48ab77cbf9d",
        },
    ),
    Source(
        "traces/intercode",
        f"{INTERCODE}/sql/gpt-3.5",
        {"ic_sql_react_10_turns.json": "cbf8d50c389c946becae1226af41221d9f92378a82faef2d1dfebc69311092d5"},
    ),
)


def download(origin: str, name: str) -> bytes:
    return httpx.get(f"{origin}/{name}", follow_redirects=True, timeout=30).raise_for_status().content


def fetch(folder: Path, base_url: str) -> list[str]:
    """Makes each file that is not already right, and returns a sentence for each that it could not make."""
    get, problems = cache(download), []
    for source in SOURCES:
        origin = f"{base_url}/{source.origin}"
        for name, sha256 in source.sha256.items():
            path = folder / "data" / source.folder / name
            if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
                continue
            try:
                made = source.make(name, partial(get, origin))
            except httpx.HTTPError as error:
                why = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else repr(error)
                problems.append(f"{path}: could not download {error.request.url} ({why}).")
                continue
            except (ValueError, LookupError, TypeError, csv.Error):
                made = b""  # It no longer has the published form, so it differs too.
            if hashlib.sha256(made).hexdigest() != sha256:
                problems.append(f"{path}: what {origin} gave differs from what our figures used.")
                continue
            with atomic(path) as draft:
                draft.write_bytes(made)
    return problems


def main(
    folder: Path,
    base_url: Annotated[str, typer.Option(help="GitHub, or a mirror.")] = "https://raw.githubusercontent.com",
) -> None:
    try:
        problems = fetch(folder, base_url.rstrip("/"))
    except OSError as error:
        raise SystemExit(f"Cannot use {folder}: {error}. Choose another folder.") from None
    if problems:
        advice = "Those files were not written. Run this again, and please report any that still fail."
        raise SystemExit("\n".join([*problems, advice]))
    print(f"Every file is as our figures used it. Set APEXFLOW_SHARED={folder.resolve()}")


if __name__ == "__main__":
    typer.run(main)
