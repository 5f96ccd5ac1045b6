import pytest

from apexflow.models.schemas import Form

TEXT = {"type": "string"}


def closed(**fields):
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


@pytest.mark.parametrize(
    ("given", "portable", "is_all"),
    [
        ({"enum": ["a"]}, closed(answer={"type": "string", "enum": ["a"]}), True),
        (closed(pattern=TEXT | {"pattern": "^a$"}), closed(pattern=TEXT), False),
        (closed(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": TEXT | {"title": "A"}}}, closed(a=TEXT), True),
        (
            closed(a={"type": "array", "prefixItems": [TEXT | {"pattern": "a"}, TEXT], "maxItems": 2}),
            closed(a={"type": "array", "items": TEXT}),
            False,
        ),
        (closed(a=TEXT) | {"required": []}, None, False),
        (closed(a={"type": "object"}), None, False),
        (closed(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": closed(a={"$ref": "#/$defs/A"})}}, None, False),
    ],
)
def test_the_portable_form_is_what_every_strict_mode_takes(given, portable, is_all):
    assert Form(given).portable() == (portable, is_all)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('```json\n{"a": "}"}\n```', '{"a": "}"}'),
        ('It says {"a": "quoted"}, but {so} I say {"a": "mine"}, not {"b": 1}.', '{"a": "mine"}'),
        ('{"b": {"a": "inner"}}', None),
        ('{"a": "cut', None),
    ],
)
def test_the_answer_is_the_last_object_with_the_required_keys(text, found):
    assert Form(closed(a=TEXT)).answer_in(text) == found
