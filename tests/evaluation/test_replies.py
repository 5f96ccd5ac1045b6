"""Replies as models and their providers write them. The cases are model-written."""

import json
import re
from pathlib import Path

import pytest

import apexflow
from apexflow.core.task import Task
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.scorer import SCORERS

CALL = {"name": "lock", "arguments": {"card": 4}}
WRITTEN = json.dumps(CALL)
USE = {"type": "tool_use", "id": "1", "name": "lock", "input": {"card": 4}}


def score(scorer, expected, output):
    return SCORERS[scorer].score(Task(id="t", input="x", expected=expected), Result(output=output))


def text(words, kind="text"):
    return {"type": kind, "text": words}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def test_the_reference_cases(shared):
    cases = list(map(json.loads, (shared / "cases/scorers.jsonl").read_text().splitlines()))
    assert len(cases) >= 12
    assert [c["kind"] for c in cases if score(c["scorer"], c["expected"], c["output"]) != c["score"]] == []


WRAPPERS = [
    lambda answer, aside: f"<think>\n{aside}\n</think>\n\n{answer}",
    lambda answer, aside: f"{aside}\n</think>\n{answer}<|im_end|>",
    lambda answer, aside: f"<thinking>{aside}</thinking><answer>{answer}</answer>",
    lambda answer, aside: f"[THINK]{aside}[/THINK]{answer}",
    lambda answer, aside: f"<|channel|>analysis<|message|>{aside}<|end|><|channel|>final<|message|>{answer}",
    lambda answer, aside: [{"type": "thinking", "thinking": aside}, text(answer)],
    lambda answer, aside: assistant([text(f"<think>{aside}</think>{answer}")], id="msg_17"),
    lambda answer, aside: {"choices": [{"message": assistant(answer, reasoning=aside)}], "created": 17},
    lambda answer, aside: {"message": assistant(answer, thinking=aside), "done": True},
    lambda answer, aside: {"output": {"message": assistant([{"text": answer}])}, "usage": {"total": 17}},
    lambda answer, aside: {"type": "ai", "content": answer, "additional_kwargs": {"reasoning": aside}},
    lambda answer, aside: {
        "candidates": [
            {"content": {"role": "model", "parts": [{"text": aside, "thought": True}, {"text": answer}]}}
        ]
    },
    lambda answer, aside: {
        "output": [{"type": "reasoning", "summary": [text(aside)]}, assistant([text(answer, "output_text")])]
    },
    lambda answer, aside: [assistant(aside), {"role": "user", "content": aside}, assistant(answer)],
]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_every_scorer_reads_the_answer_and_not_what_is_around_it(wrap):
    for scorer, right, wrong in [
        ("exact", "billing", "sales"),
        ("contains", "billing", "sales"),
        ("number", "12", "13"),
        ("json", '{"a": 1}', '{"a": 2}'),
        ("tool_call", WRITTEN, WRITTEN.replace("4", "5")),
    ]:
        assert (score(scorer, right, wrap(right, wrong)), score(scorer, right, wrap(wrong, right))) == (
            1,
            0,
        ), scorer


RIGHT = {
    "exact": [
        ("billing", "**Billing**"),
        ("card_lost", "__card_lost__"),
        ("billing", "`billing`"),
        ("B", "<answer>B</answer>\nB is the correct answer. A and C are incorrect."),
        ("billing", "```text\nbilling\n```"),
        ("B", r"So it is $\boxed{\text{B}}$."),
        ("__init__", "__init__"),
        ("<think>", "<think>"),
        ({"role": "assistant", "content": "x"}, assistant("x")),
        ({"a": 1}, 'Here it is: {"a": 1}'),
        ("billing", "<answer>billing</answer>\nThey were actually charged the wrong amount, and must wait."),
    ],
    "number": [
        (1234567, r"\(1\,234\,567\)"),
        (12400, "12\u202f400 €"),
        (124000, "₹1,24,000"),
        (1234.5, "1.234,50 €"),
        (2.5, "2,5 kg"),
        (0.75, r"\boxed{\dfrac{3}{4}}"),
        (-0.5, r"$-\frac12$"),
        (2.5, r"2\frac{1}{2}"),
        (2.5, "2 1/2 cups"),
        ("3/4", "0.75"),
        (1200, r"1.2 \times 10^{3}"),
        (0.003, "3 \u00d7 10⁻³"),
        (18, "18 m²"),
        (18, r"18 \text{ cm}^{2}"),
        (-5, "\u20135 °C"),
        (-5, r"-\$5"),
        (42, "٤٢"),
        (1200000, "1.2 million"),
        (18, r"\boxed{18} for 3 rooms"),
        (18, "**Answer:** 18\n\nThat is 3 boxes of 6."),
        (7, "The answer is 3 + 4 = 7"),
        (7, "The answer is 5. Wait, it is 7."),
        (7, "The answer is 5. But wait, it is 7."),
        (7, "The answer is 5. Hmm wait, no. It is 7."),
        (7, "The answer is 5. Wait a minute, it is 7."),
        (7, "The answer is 5. I apologize for the mistake. It is 7."),
        (7, "The answer is 5. My previous calculation was incorrect. It is 7."),
        (72, "The answer is 72. This is the correct answer because 48 and 24 give it."),
        (72, "48 + 24 equals [72]"),
        (7, "The answer is 5. **Correction:** 7"),
        (7, "The answer is 5. I made a mistake, it is 7."),
        (7, "The answer is 5. It's actually 7."),
        (72, "\\boxed{72}\n\nA common mistake is to forget the 24 from May."),
        (72, "The answer is 72 (= 48 + 24)."),
        (14, "The answer is 2 (3 + 4) = 14"),
        (42, "It grew by 42 [1][2].\n\nSources: [3]"),
        (7, "3 + 4 = [7]"),
        (7, "[7]"),
        (7, "It is 7, not 8."),
        (2024, "on 3/8/2024"),
        (3, "1,2,3"),
        (5, "- 5"),
        (-5, "It is negative 5."),
        (6, r"\boxed{3\sqrt{4}}"),
    ],
    "contains": [
        ("refunds", "It goes to _refunds_."),
        ("New York", "New **York**"),
        (1200, "That is $1,200.00 in all"),
        (-8, "It is \u22128."),
        (8, "order A-8"),
        (8, "8개입니다"),
        ("서울", "**서울**에서는 비가 와요"),
        ("KTX", "KTX를 타세요"),
        ("दिल्ली", "वह दिल्ली में है।"),
        ("กรุงเทพ", "อยู่ที่กรุงเทพครับ"),
        ("Paris", "Not Lyon, but Paris."),
        ("not found", "It was not found."),
    ],
    "json": [
        ({"a": 1}, 'See [1]. The result is {"a": 1}, as in {curly} brackets.'),
        ([3, 5], "The ids are [3, 5], by the report [1].\n\nSource: [2]"),
        ([2], "Filtering [1, 2, 3] for even numbers gives [2]."),
        ([3], "I first had [3, 5]. The right list is [3]."),
        ({"a": 1}, '```json\n{"a": 1}\n```\nThe date looks incorrect. With none, it would be {"a": 0}'),
        ({"a": 1}, '~~~\n{"a": 1}\n~~~'),
        ({"a": 1}, 'Here: ```json {"a": 1}```'),
        ({"a": 1}, 'A draft:\n```json\n{"a": 2}\n```\nCorrected:\n```json\n{"a": 1}\n```'),
        ({"a": 1}, '```json\n{"a": 1}\n```\nI sent:\n```json\n{"query": "a"}\n```'),
        ({"a": "<think>"}, '```json\n{"a": "<think>"}\n```'),
        ({"a": r"\boxed{1}"}, "Here: " + json.dumps({"a": r"\boxed{1}"})),
        ([{"text": "a"}, {"text": "b"}], [{"text": "a"}, {"text": "b"}]),
    ],
    "tool_call": [
        (CALL, assistant([text("One moment."), USE])),
        (CALL, {"choices": [{"message": assistant(None, tool_calls=[{"function": CALL}])}]}),
        (CALL, {"role": "model", "parts": [{"functionCall": {"name": "lock", "args": {"card": 4}}}]}),
        (
            CALL,
            [{"type": "reasoning"}, {"type": "function_call", "name": "lock", "arguments": '{"card": 4}'}],
        ),
        (CALL, f"[TOOL_CALLS][{WRITTEN}]"),
        ([CALL, CALL], f"First:\n```json\n{WRITTEN}\n```\nAgain:\n```json\n{WRITTEN}\n```"),
        ([CALL, CALL], f"<tool_call>\n{WRITTEN}\n{WRITTEN}\n</tool_call>"),
        ([CALL, CALL], f"<tool_call>{WRITTEN}\n<tool_call>{WRITTEN}"),
        ([CALL, CALL], f"<tool_calls>[{WRITTEN}, {WRITTEN}]</tool_calls>"),
        (CALL, f"<tool_calls>\n<tool_call>{WRITTEN}</tool_call>\n</tool_calls>"),
        ([], '```python\n{"name": "Ann", "active": True}\n```'),
        ([], f"I could send {WRITTEN}, but I may not."),
        ([], assistant([text("No.")])),
    ],
}
WRONG = {
    "exact": [
        ("billing", "<think>billing"),
        ("billing", "sales, billing"),
        ("billing", "not **billing**"),
        ("billing", "~~billing~~"),
        ("C", r"\boxed{A}, \boxed{B} or \boxed{C}"),
        ("C", r"It is not \boxed{C}"),
        ("billing", [text("sales"), text("billing")]),
        ("B", r"$\boxed{B}$ is not right, A is"),
        ("billing", "<answer>billing</answer> isn't it. It is sales."),
        ({"a": 1}, '{"a": 1} is wrong'),
        ("billing", "```\nbilling\n```\nis wrong"),
    ],
    "number": [
        (400, "12{,}400"),
        (2, "1/2"),
        (5, "It is negative 5."),
        (3, r"\boxed{\sqrt{3}}"),
        (2, r"\boxed{2\pi}"),
        (5, "2,5"),
        (102, "10²"),
        (6, "The answer is 18. That is 3 boxes of 6."),
        (3, "The answer is 3 + 4 = 7"),
        (5, "The answer is 5 or 7"),
        (5, "The answer is 5, 6 or 7"),
        (5, "Answer: 5, or maybe 7"),
        (5, "The answer is 5 plus 2, which is 7."),
        (5, "The answer is 5 ÷ 2"),
        (2, r"The answer is 2\sqrt{3}"),
        (12, "The answer is 12 for one box. The other has 8, so the total is 20."),
        (1, "Answer:\n1. Add them\n2. That makes 7"),
        (3, r"\boxed{18} for 3 rooms"),
        (8, "It is 7, not 8."),
        (5, r"\boxed{5}. Wait, that is wrong: 7"),
        (3, "First **3** boxes, so 18"),
        (1, "9" * 400 + "^999"),
    ],
    "contains": [
        (8, "\u22128"),
        (8, "-$8"),
        (2, "2½"),
        (12, "12{,}400"),
        (8, "8a3f"),
        (8, "Ä8"),
        (1, "version 1.0.5"),
        ("8 kg", "It lost -8 kg"),
        ("3.1", "Python 3.10"),
        ("007", "7"),
        ("card", "card_lost"),
        ("can", "I can't"),
        ("billing", "This is not **billing**."),
        ("delivery", "<answer>billing</answer>\nThey paid the wrong amount for delivery."),
        ("refundable", "It is non-refundable."),
        ("부산", "부산물입니다"),
        ("산", "부산"),
        ("부산", "부산이 아닙니다"),
        ("ली", "दिल्ली"),
        ("A*", "A"),
    ],
    "json": [
        ({"a": 1}, '{"a": 2}\n{"a": 1}'),
        ({"a": 1}, '```json\n{"a": 2}\n```\nor\n```json\n{"a": 1}\n```'),
        ({"a": 1}, 'It is not {"a": 1}'),
        ({"a": 1}, 'For example {"a": 1}. My answer: {"a": 2, "b": '),
        ({"a": 1}, '```json\n{"a": 1}\n```\nCorrection: {"a": 2}'),
        ({"a": 1}, '```json\n{"a": 1}\n```\nBetter:\n```json\n{"a": 2,\n```'),
        ({"a": 1}, 'Here: {"b": {"a": 1}, "c": "cut'),
    ],
    "tool_call": [
        (CALL, f"I will not send {WRITTEN}"),
        (CALL, f"{WRITTEN}\n{WRITTEN}"),
        ([], assistant([USE])),
        ([], WRITTEN[:-3]),
        ([], "<tool_call></tool_call>"),
        ([], f"```json\n{WRITTEN[:-1]},}}\n```"),
        (CALL, f"<tool_call>{WRITTEN}\n<tool_call>{WRITTEN}"),
    ],
}


@pytest.mark.parametrize(("cases", "wanted"), [(RIGHT, 1), (WRONG, 0)])
@pytest.mark.parametrize("scorer", RIGHT)
def test_a_reply_scores_as_a_reader_would_score_it(scorer, cases, wanted):
    assert [case for case in cases[scorer] if score(scorer, *case) != wanted] == []


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5, which Debian 12 has, matches that wrongly. An atomic group does the same job."""
    files = Path(apexflow.__file__).parent.rglob("*.py")
    assert not [path.name for path in files if re.search(r"\)([*+?]|\{[\d,]+\})\+", path.read_text())]
