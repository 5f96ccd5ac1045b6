"""Messages advise in the words of the command line. In Prefect's UI they get the UI's."""

import re

from apexflow.report.page import Bullets, Page
from apexflow.runtime.deployments import ENTRYPOINTS

COMMANDS = {
    rf"`apexflow ({'|'.join(ENTRYPOINTS)})(?: PATH)?`": r"the \1 deployment",
    r"`apexflow (approve|rollback) (\d+|N)`": r"the \1 deployment (release \2)",
    r"`apexflow (?:log|diff)(?: \d+)*`": "the release artifact",
}
OPTIONS = {
    r"`?--map (\w+)=((?:[\w.]*\w)?)`?": r'{"\1": "\2"} under Columns',
    r"--map\b": "Columns",
    r"--format\b": "a Format",
    r"`--method paper`": "the method paper",
}
AGAIN = r"[Rr]un the (?:same command(?: again)?|command again)"


def in_ui(text: str, *, failed: bool = False) -> str:
    """Only a run that has failed needs Retry."""
    return _reworded(text, COMMANDS | OPTIONS | {AGAIN: "choose Retry" if failed else "start another run"})


def page_in_ui(page: Page) -> Page:
    """Only our own commands, since a page also quotes rules, which may well speak of options."""
    return [
        _reworded(block, COMMANDS)
        if isinstance(block, str)
        else Bullets([_reworded(line, COMMANDS) for line in block.lines])
        if isinstance(block, Bullets)
        else block
        for block in page
    ]


def _reworded(text: str, wording: dict[str, str]) -> str:
    for pattern, words in wording.items():
        text = re.sub(rf"(?:^|(?<=\. )|(?<=^Next: )){pattern}", words[0].upper() + words[1:], text)
        text = re.sub(pattern, words, text)
    return text
