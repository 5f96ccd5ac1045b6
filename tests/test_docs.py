import re
from pathlib import Path

import apexflow
from apexflow.core.settings import Settings
from apexflow.core.settings.agent import DomainSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def test_every_key_is_documented_under_its_table():
    tables = dict(
        re.findall(r"## \[(\w+)[^\n]*\n(.*?)(?=\n## |\Z)", (ROOT / "docs/configuration.md").read_text(), re.S)
    )
    for name, field in Settings.model_fields.items():
        keys = (DomainSettings if name == "domains" else field.annotation).model_fields
        listed = {
            key for row in re.findall(r"^\| (`.*?) \|", tables[name], re.M) for key in re.findall(r"\w+", row)
        }
        assert listed == {each.alias or key for key, each in keys.items()}, name


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/python.md").read_text()
    assert [name for name in apexflow.__all__ if not re.search(rf"`{name}\b", reference)] == []
    assert all(getattr(apexflow, name) for name in apexflow.__all__)


def test_the_references_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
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
