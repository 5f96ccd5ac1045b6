"""The download of public data, from a loopback server whose files are rebuilt from the finished ones."""

import csv
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchmarks.fetch import SOURCES, main

FILES = {f"{source.folder}/{name}" for source in SOURCES for name in source.sha256}


def rows_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def clinc(folder):
    """Each row is where its id says, among rows of other domains. The splits are in the published order."""
    other = ["start a timer", "timer"]
    splits = {"oos_val": [other], "val": [other] * 3000, "train": [other] * 7500, "test": [other] * 4500}
    domains = {"utility": ["timer"]}
    for path in folder.glob("*.jsonl"):
        rows = rows_of(path)
        domains[path.stem] = sorted({row["expected"] for row in rows}, reverse=True)
        for row in rows:
            split, number = row["id"].split("-")
            splits[split][int(number)] = [row["input"], row["expected"]]
    return {"data_small.json": json.dumps(splits).encode(), "domains.json": json.dumps(domains).encode()}


def metatool(folder):
    table = csv.writer(text := io.StringIO())
    table.writerow(["Query", "Tool"])
    for row in rows_of(folder / "queries.jsonl"):
        table.writerows(
            [["A query for another tool,\nin two lines", "Other"], [row["input"], row["expected"]]]
        )
    about = json.loads((folder / "tools.json").read_bytes()) | {"Other": "Another tool."}
    return {
        "data/all_clean_data.csv": text.getvalue().encode(),
        "plugin_des.json": json.dumps(about, sort_keys=True).encode(),
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        body = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if self.path == self.server.cut else body)
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def publishers(shared, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.cut = f"http://127.0.0.1:{server.server_port}", None
        server.files, server.asked = {}, []
        for source in SOURCES:
            folder = shared / "data" / source.folder
            rebuild = {"clinc150": clinc, "metatool": metatool}.get(folder.name)
            files = rebuild(folder) if rebuild else {n: (folder / n).read_bytes() for n in source.sha256}
            server.files |= {f"/{source.origin}/{name}": body for name, body in files.items()}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def written(folder):
    return {path.relative_to(folder / "data").as_posix() for path in folder.rglob("*") if path.is_file()}


def test_it_makes_the_files_that_our_figures_used_and_then_only_those_that_are_wrong(
    shared, publishers, tmp_path
):
    main(tmp_path, publishers.url)
    assert sorted(publishers.asked) == sorted(publishers.files)

    publishers.asked.clear()
    (tmp_path / "data/tasks/metatool/tools.json").write_text("{}")
    main(tmp_path, publishers.url)
    assert [path.split("/")[-1] for path in publishers.asked] == ["plugin_des.json"]
    assert written(tmp_path) == FILES
    for name in FILES:
        assert (tmp_path / "data" / name).read_bytes() == (shared / "data" / name).read_bytes(), name


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("changed", "differs from what our figures used"),
        ("not JSON", "differs from what our figures used"),
        ("missing", "plugin_des.json (404)"),
        ("cut short", "could not download"),
    ],
)
def test_a_bad_file_is_named_and_not_written_and_the_others_are(publishers, tmp_path, fault, said):
    [path] = (path for path in publishers.files if path.endswith("plugin_des.json"))
    if fault == "missing":
        del publishers.files[path]
    elif fault == "cut short":
        publishers.cut = path
    else:
        publishers.files[path] = publishers.files[path].replace(b"e." if fault == "changed" else b"{", b"!")
    with pytest.raises(SystemExit) as ended:
        main(tmp_path, publishers.url)
    problem, _advice = ended.value.code.splitlines()
    assert "tools.json" in problem and said in problem
    assert written(tmp_path) == FILES - {"tasks/metatool/tools.json"}


def test_a_folder_that_cannot_be_written_is_explained(publishers, tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(SystemExit, match="Choose another folder"):
        main(tmp_path, publishers.url)
