"""DSPy's random search over bootstrapped examples, which its docs advise from 50 examples on.

The model is held to the JSON schema that DSPy makes of the signature: see `_answer_type`.
"""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import dspy
from dspy.lm15 import Message, Request, Response, TextPart, Usage
from dspy.utils.exceptions import AdapterParseError
from pydantic import create_model
from pydantic_core import to_jsonable_python

from apexflow.core.errors import OutageError
from apexflow.core.model import count_tokens
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.task import Task
from apexflow.core.values import as_text
from benchmarks.peers.counting import Answer, Counted, Guess
from benchmarks.peers.sets import TaskSet

MOST_DEMOS, BOOTSTRAPPED, CANDIDATES = 16, 4, 16
ZERO_SHOT = -3
WRAPPER_TOKENS = 16
GOOD_ENOUGH = 0.8
"""For a graded run to become an example. Left unset, any score above zero would do."""


@dataclass
class Engine:
    model: Counted
    supports_response_schema = True
    supported_params = ("response_format",)

    def complete(self, request: Request) -> Response:
        turns = [{"role": m.role, "content": "".join(p.text for p in m.parts)} for m in request.messages]
        try:
            reply = self.model.chat(
                [{"role": "system", "content": request.system}, *turns],
                max_tokens=request.config.max_tokens,
                schema=request.config.response_format.get("schema", {"type": "object"}),
            )
        except OutageError as error:
            raise SystemExit(str(error)) from error  # DSPy would score any other exception as a zero.
        message = Message.assistant([TextPart(reply.text)])
        return Response(id=None, model=request.model, message=message, finish_reason="stop", usage=Usage())


def optimise(tasks: TaskSet, model: Counted) -> Iterator[Guess]:
    """Candidates are independent, so they are compiled one by one. It may finish the last that it begins."""
    train, validation = tasks.for_peers()
    by_text = {task.text: task for task in (*train, *validation)}
    # Its examples get as many tokens as ours.
    demos = int(LoopSettings().prompt_tokens / fmean(count_tokens(t.text + t.answer) for t in train))
    search = dspy.BootstrapFewShotWithRandomSearch(
        metric=lambda example, got, trace=None: tasks.score(by_text[example.task], _text(got.answer)),
        metric_threshold=GOOD_ENOUGH,
        max_labeled_demos=min(MOST_DEMOS, demos),
        max_bootstrapped_demos=min(BOOTSTRAPPED, demos),
        num_candidate_programs=CANDIDATES,
        num_threads=1,
        max_errors=10**6,
    )
    fields = {"task": (str, dspy.InputField()), "answer": (_answer_type(tasks), dspy.OutputField())}
    program, scores = dspy.Predict(dspy.Signature(fields, tasks.source.prompt)), []
    sets = {"trainset": _examples(tasks, train), "valset": _examples(tasks, validation)}
    for seed in itertools.takewhile(lambda _: model.calls < tasks.source.calls, range(ZERO_SHOT, CANDIDATES)):
        with _using(tasks, model):
            found = search.compile(program, restrict=[seed], **sets)
        scores.append(found.candidate_programs[0]["score"])
        if scores[1:] and scores[-1] > max(scores[:-1]):
            change = f"{len(found.demos)} examples"
            yield Guess(_answering(tasks, found), model.calls, scores[-1] - scores[0], change)
    if max(scores) == scores[0]:
        yield Guess(_answering(tasks, program))


def _using(tasks: TaskSet, model: Counted) -> Any:
    most = tasks.source.max_tokens
    most += WRAPPER_TOKENS if _is_label(tasks) else most  # It indents its examples' JSON.
    lm = dspy.LM("counted", engine=Engine(model), max_tokens=most, cache=False, num_retries=0)
    return dspy.context(lm=lm, adapter=dspy.JSONAdapter())


def _answering(tasks: TaskSet, program: dspy.Predict) -> Answer:
    def answer(task: Task, model: Counted) -> str:
        try:
            with _using(tasks, model):
                return _text(program(task=task.text).answer)
        except AdapterParseError:
            return ""

    return answer


def _is_label(tasks: TaskSet) -> bool:
    return bool(tasks.domain.contract and tasks.domain.contract.choices)


def _answer_type(tasks: TaskSet) -> Any:
    contract = tasks.domain.contract
    if contract is None or contract.tool_call:
        return dict[str, Any]  # In a typed call, DSPy's schema would allow no arguments.
    if contract.choices:
        return str  # A Literal's labels are listed after the task, and a small model copies the first.
    return _fields_type([json.loads(task.answer) for task in tasks.domain.train])


def _fields_type(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return create_model("Fields", **{key: _fields_type([v[key] for v in values]) for key in values[0]})
    return Literal[tuple(sorted(set(values)))] if isinstance(values[0], str) else type(values[0])


def _examples(tasks: TaskSet, split: list[Task]) -> list[dspy.Example]:
    read = str if _is_label(tasks) else json.loads
    return [dspy.Example(task=task.text, answer=read(task.answer)).with_inputs("task") for task in split]


def _text(answer: object) -> str:
    return as_text(to_jsonable_python(answer))
