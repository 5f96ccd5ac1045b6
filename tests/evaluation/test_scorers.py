import json

import pytest

from apexflow.core.errors import InputError
from apexflow.core.task import Task
from apexflow.evaluation.loading import given_domains
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.scorer import SCORERS


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def score(scorer, expected, output):
    return SCORERS[scorer].score(Task(id="t", input="x", expected=expected), Result(output=output))


@pytest.mark.parametrize(
    ("scorer", "expected", "output", "wanted"),
    [
        ("exact", "Can't  go", " can\u2019t go\n", 1),
        ("exact", "no", "no.", 0),
        ("exact", 7, "7.0", 1),
        ("exact", "7.0", "7", 1),
        ("exact", "1.10", "1.1", 0),
        ("exact", True, "True", 1),
        ("exact", True, "1", 0),
        ("exact", '{"a": 1, "b": 2}', '```json\n{"b":2,"a":1}\n```', 1),
        ("exact", {"a": True}, '{"a": 1}', 0),
        ("contains", "no", "No, it is not.", 1),
        ("contains", "no", "I know", 0),
        ("contains", "5", "It is 5.", 1),
        ("contains", "5", "5.25 or 2.5 or 15", 0),
        ("contains", "$5", "US$5", 1),
        ("contains", "東京", "首都は東京です", 1),
        ("contains", ["red", "blue"], "blue and red", 1),
        ("contains", ["red", "blue"], "blue", 0),
        ("number", "1200", "3 boxes make $1,200.00.", 1),
        ("number", 3, "3 boxes make 1200", 0),
        ("number", 1000000, "1000001", 0),
        ("number", 0.5, "about .5", 1),
        ("number", -5, "\u22125", 1),
        ("number", -5, "-$5", 1),
        ("number", 5, "3-5", 1),
        ("number", 42, "答案是42", 1),
        ("number", 1 / 3, "0.33333333", 1),
        ("number", 1, "none", 0),
        ("number", "1.2 million", "1,200,000", 1),
        ("number", "1.2 million", "1.2 billion", 0),
        ("number", "3万円", "30,000円", 1),
        ("number", "3万円", "3億円", 0),
        ("number", "$5 million", "The answer is 5", 1),
        ("number", 12, "两地相距12千米。", 1),
        ("contains", 5, "答案是5千克", 1),
        ("number", 100, "[0,100]", 1),
        ("number", 35000, "3万5000円です", 1),
        ("number", 125_000_000, "1億2千5百万", 1),
        ("number", 30_000_000, "3천만 원", 1),
        ("number", 1200, "USD1,200", 1),
        ("number", 12.5, "EUR12.50", 1),
        ("number", 0.125, "0,125", 1),
        ("number", 1234, "\u0661\u066c\u0662\u0663\u0664", 1),
        ("number", 5, "It is minus 5", 0),
        ("number", 5, "10 minus 5 is 5", 1),
        ("json", {"a": "X", "b": {"c": 1, "d": 2}}, '{"a": "x", "b": {"c": 1}, "e": 0}', 2 / 3),
        ("json", '{"a": false}', '{"a": 0}', 0),
        ("json", {"a": None}, "{}", 0),
        ("json", {"a": ["X"]}, 'Here:\n```JSON\n{"a": ["x"]}\n```\nDone.', 1),
        ("json", {"a": "```"}, '{"a": "```"}', 1),
        ("json", {"a": 1}, '{"a":' * 900 + "1" + "}" * 900, 0),
    ],
)
def test_an_output_gets_its_score(scorer, expected, output, wanted):
    assert score(scorer, expected, output) == wanted


@pytest.mark.parametrize(
    "output",
    [
        call("refund", order=7),
        [{"type": "tool_use", "id": "1", "name": "refund", "input": {"order": 7.0}}],
        {"tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": '{"order": 7}'}}]},
        [{"name": "refund", "args": {"order": 7}}],
        [{"refund": {"order": 7}}],
        f"Sure.\n<tool_call>\n{json.dumps(call('refund', order=7))}\n</tool_call>",
    ],
)
def test_a_call_is_read_as_each_framework_writes_it(output):
    assert score("tool_call", call("refund", order=7), output) == 1
    assert score("tool_call", call("refund", order=8), output) == 0
    assert score("tool_call", [], output) == 0


@pytest.mark.parametrize(
    ("expected", "output", "wanted"),
    [
        (call("a", x=1), call("b", x=1), 0),
        (call("a", x=1), call("a", x=1, y=2), 0),
        (call("a", x=1), call("a", x="1"), 0),
        (call("a", x=1), [call("a", x=1)] * 2, 0),
        (call("a"), {"name": "a", "arguments": "{broken"}, 0),
        ({"name": "a", "id": "1", "type": "function_call", "status": "completed"}, call("a"), 1),
        ([call("a"), call("b")], [call("b"), call("a")], 1),
        ([call("a"), call("b")], [call("a"), call("a")], 0),
        ([], "I cannot help with that.", 1),
        ([], {"content": "No.", "tool_calls": None}, 1),
        ([], '<tool_call>{"name": "a", "argu', 0),
        ([{"m.f": {"x": [1, 2], "y": ["a", ""]}}], call("m_f", x=2), 1),
        ([{"f": {"x": [1], "y": ["a", ""]}}], call("f", y="a"), 0),
        ([{"f": {"x": [1], "y": []}}], call("f", x=1), 1),
        ([{"f": {"x": [1], "y": []}}], call("f", x=1, y=[]), 1),
        ([{"f": {"x": [1], "y": []}}], call("f", x=1, y=["a"]), 0),
        ([{"f": {"x": [1, 2]}}, {"f": {"x": [1]}}], [call("f", x=1), call("f", x=2)], 1),
    ],
)
def test_calls_must_match_one_for_one(expected, output, wanted):
    assert score("tool_call", expected, output) == wanted


@pytest.mark.parametrize(
    ("scorer", "expected", "message"),
    [
        ("exact", None, "has no `expected`"),
        ("number", "0,5", "a point and not a comma"),
        ("number", "1.312 €", "a point and not a comma"),
        ("number", "#DIV/0!", "cannot read"),
        ("number", "(2500)", "cannot read"),
        ("number", "2500-", "cannot read"),
        ("tool_call", {"name": "weather", "params": {"city": "Oslo"}}, '"arguments"'),
        ("tool_call", {"name": "weather", "city": "Oslo"}, '"arguments"'),
        ("number", "many", "cannot read"),
        ("json", "plain", "cannot read"),
        ("tool_call", "refund", "cannot read"),
        ("tool_call", {"refund": {"order": 7}}, "cannot read"),
    ],
)
def test_a_task_that_no_output_could_pass_is_refused(scorer, expected, message):
    with pytest.raises(InputError, match=message):
        SCORERS[scorer].prepare([Task(id="t", input="x", expected=expected)])


@pytest.mark.parametrize(
    ("labels", "output", "wanted"),
    [
        (["billing", "sales", "returns", "other"], "billing, sales, returns, other", 0),
        (["billing", "sales", "returns", "other"], "**billing**, **sales** or **returns**", 0),
        (["billing", "sales", "returns", "other"], "This is billing, though it came to sales.", 1),
        (["billing", "sales", "returns"], "Not sales, not returns: billing", 1),
        (["lost card abroad", "lost card", "card"], "lost card abroad", 1),
        (["tier 1", "tier 2", "tier 3"], "tier 1, tier 2 or tier 3", 0),
        (["yes", "no"], "Yes, no problem.", 1),
        (["3", "1", "2"], "1 + 2 = 3", 1),
    ],
)
def test_contains_fails_a_reply_that_lists_most_of_the_labels(labels, output, wanted):
    rows = [{"input": f"question {n}", "expected": labels[n % len(labels)]} for n in range(40)]
    (domain,) = given_domains(None, {"d": [rows[:20], rows[20:]]}, SCORERS["contains"])
    task = next(task for task in domain.train if task.expected == labels[0])
    assert domain.scorer.score(task, Result(output=output)) == wanted


@pytest.mark.parametrize("count", [5, 40])
def test_contains_fails_a_list_of_all_labels_where_a_task_has_several(count):
    labels = [f"label {letter}{other}" for letter in "abcdefgh" for other in "abcde"][:count]
    rows = [{"input": f"q {n}", "expected": [labels[n % count], labels[n // 3 % count]]} for n in range(200)]
    (domain,) = given_domains(None, {"d": [rows[:120], rows[120:]]}, SCORERS["contains"])
    task = domain.train[1]
    replies = (", ".join(each) for each in (task.expected, labels))
    assert [domain.scorer.score(task, Result(output=reply)) for reply in replies] == [1, 0]
