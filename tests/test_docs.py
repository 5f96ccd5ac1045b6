import ast
import re
from pathlib import Path

import apexflow
from apexflow.core.settings import Settings
from apexflow.core.settings.agent import DomainSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
PARTS = re.findall(
    r"^\| (?:APEX|Loop) \|(.*)\|(.*)\|(.*)\|$", (ROOT / "docs/reference/sources.md").read_text(), re.M
)


def test_every_key_is_documented_under_its_table():
    tables = dict(
        re.findall(
            r"## \[(\w+)[^\n]*\n(.*?)(?=\n## |\Z)",
            (ROOT / "docs/reference/configuration.md").read_text(),
            re.S,
        )
    )
    for name, field in Settings.model_fields.items():
        keys = (DomainSettings if name == "domains" else field.annotation).model_fields
        listed = {
            key for row in re.findall(r"^\| (`.*?) \|", tables[name], re.M) for key in re.findall(r"\w+", row)
        }
        assert listed == {each.alias or key for key, each in keys.items()}, name


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/reference/python.md").read_text()
    assert [name for name in apexflow.__all__ if not re.search(rf"`{name}\b", reference)] == []
    assert all(getattr(apexflow, name) for name in apexflow.__all__)


def test_the_references_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.S)
    exec(code, {"__name__": "example"})
    assert capsys.readouterr().out.splitlines()[-1] == "[1]"


def test_every_link_leads_somewhere_and_every_page_is_linked():
    links = {
        (page.parent / target).resolve()
        for page in PAGES
        for target in re.findall(
            r"\]\((?!http|#)([^)#]+)", re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
        )
    }
    assert [link for link in links if not link.exists()] == []
    assert [page for page in PAGES[1:] if page not in links] == []


def test_every_link_to_a_heading_finds_it():
    def prose(page):
        return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)

    def anchors(page):
        headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    lost = [
        f"{page.name}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", prose(page))
        if anchor not in anchors(page.parent / target if target else page)
    ]
    assert lost == []


def names_in(path):
    """What a module defines, imports or takes as an argument, and its strings."""
    nodes = ast.walk(ast.parse(path.read_bytes()))
    return {getattr(node, key, None) for node in nodes for key in ("name", "id", "arg", "value")}


def test_each_name_in_the_table_of_the_two_designs_is_in_a_file_of_its_row():
    assert len(PARTS) > 30
    for part, here, where in PARTS:
        names = set().union(*(names_in(ROOT / path) for path in re.findall(r"\(\.\./\.\./(.*?)\)", where)))
        assert set(re.findall(r"`(.*?)`", here)) <= names, part


def test_that_table_has_every_name_from_the_source_of_the_loop(shared):
    source = (shared / "sources" / "self-improvement-loop.txt").read_text()
    names = set(re.findall(r"\b(?:[a-z]+(?:_[a-z]+)+|(?:[A-Z][a-z]+){2,})\b", source)) - {"train_problems"}
    assert len(names) > 30
    assert names - set(re.findall(r"\w+", " ".join(part for part, _, _ in PARTS))) == set()
