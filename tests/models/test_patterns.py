import re

import pytest

from apexflow.models.patterns import runnable


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^([A-Z]{3}-\d{2})$", "ABC-12", "ABC-dd"),
        (r"^\w+\s\w+$", "two words", "one"),
        (r"^[\d\-\.]+$", "1-2.3", "1,2"),
        (r"^(?:yes|no)$", "no", "maybe"),
        (r"^(?P<sum>\$[^\x00-\x1f]+)$", "$5", "5"),
    ],
)
def test_a_pattern_keeps_its_meaning_without_the_syntax_that_ollama_lacks(pattern, good, bad):
    rewritten = runnable({"type": "string", "pattern": pattern})["pattern"]
    assert not re.search(r"\\[^x]|\(\?", rewritten)
    assert re.fullmatch(rewritten, good)
    assert not re.fullmatch(rewritten, bad)


@pytest.mark.parametrize("pattern", [r"^(?!no).+$", r"^(a)\1$", r"^\bword$", "^a$|^b$", "[0-9]"])
def test_a_pattern_that_ollama_cannot_hold_is_left_out(pattern):
    assert runnable({"type": "string", "pattern": pattern}) == {"type": "string"}


def test_nested_patterns_are_rewritten_and_a_property_named_pattern_stays():
    schema = {"properties": {"pattern": {"anyOf": [{"pattern": r"^\d$"}]}}}
    assert runnable(schema) == {"properties": {"pattern": {"anyOf": [{"pattern": "^[0-9]$"}]}}}
