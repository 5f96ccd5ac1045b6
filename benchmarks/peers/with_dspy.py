"""The best on validation of three DSPy optimisers, each of which gets a whole budget."""

import itertools
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, NamedTuple

import dspy
import numpy as np
from dspy.lm15 import Message, Request, Response, TextPart, Usage
from dspy.utils.exceptions import AdapterParseError
from pydantic_core import to_jsonable_python

from apexflow.core.errors import InputError, OutageError
from apexflow.core.model import Model, count_tokens
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.task import Task
from apexflow.core.values import as_text, derive_seed
from apexflow.models.embedder import embed, pinned
from benchmarks.peers.counting import Answer, Budget, Guess
from benchmarks.peers.sets import EMBEDDER, TaskSet

NEAREST = (3, 6)
MOST_DEMOS, BOOTSTRAPPED, RANDOM_CANDIDATES = 16, 4, 16
ZERO_SHOT = -3
MIPRO_CANDIDATES, MIPRO_BATCHES = 3, 3
WRAPPER_TOKENS, WRITER_TOKENS = 16, 600


@dataclass
class Engine:
    model: Model
    seed: int
    _sampled: Iterator[int] = field(default_factory=itertools.count)
    supports_response_schema = True
    supported_params = ("response_format",)

    def __deepcopy__(self, _: object) -> "Engine":
        """DSPy copies a model to change its temperature, and the copy's calls must still be counted."""
        return self

    def complete(self, request: Request) -> Response:
        turns = [{"role": m.role, "content": "".join(p.text for p in m.parts)} for m in request.messages]
        temperature = request.config.temperature or 0
        try:
            text = self.model.chat(
                [{"role": "system", "content": request.system}, *turns],
                max_tokens=request.config.max_tokens,
                schema=request.config.response_format.get("schema", {"type": "object"}),
                temperature=temperature,
                seed=derive_seed(self.seed, next(self._sampled)) if temperature else 0,
            ).text
        except InputError:
            text = ""  # It does not fit the context.
        except OutageError as error:
            raise SystemExit(str(error)) from error  # DSPy would score any other exception as a zero.
        message = Message.assistant([TextPart(text)])
        return Response(id=None, model=request.model, message=message, finish_reason="stop", usage=Usage())


class Found(NamedTuple):
    score: float
    change: str
    program: dspy.Module


def optimise(tasks: TaskSet, budget: Budget) -> Guess:
    search = Search(tasks, budget)
    nearest = search.nearest()
    budget.renew()
    bare, *searched = search.random()
    budget.renew()
    best = max([bare, *searched, *search.mipro(), *nearest], key=lambda each: each.score)
    claim = None if best is bare else 100 * (best.score - bare.score)
    return Guess(answering(tasks, best.program), best.change, claim)


def answering(tasks: TaskSet, program: dspy.Module) -> Answer:
    def answer(task: Task, model: Model) -> str:
        try:
            with _using(tasks, model):
                return _text(program(task=task.text).answer)
        except AdapterParseError:
            return ""

    return answer


class Search:
    def __init__(self, tasks: TaskSet, budget: Budget) -> None:
        self.tasks, self.budget = tasks, budget
        train, self.validation = tasks.for_peers()
        self.trainset, self.valset = _examples(tasks, train), _examples(tasks, self.validation)
        self.by_text = {task.text: task for task in tasks.known()}
        # Its examples get as many tokens as ours.
        fitting = int(LoopSettings().prompt_tokens / fmean(count_tokens(t.text + t.answer) for t in train))
        self.demos = min(MOST_DEMOS, fitting)
        self.options = {
            "metric": lambda example, got, trace=None: tasks.score(
                self.by_text[example.task], _text(got.answer)
            ),
            "max_labeled_demos": self.demos,
            "max_bootstrapped_demos": min(BOOTSTRAPPED, self.demos),
            "num_threads": 1,
            "max_errors": 10**6,
        }
        self.program = _programs(tasks)[0]

    def nearest(self) -> list[Found]:
        """It also chooses the answer's type, for the other two. Nothing is bootstrapped: that would cost
        more calls for every request, and give the examples that the labels give."""

        def found(program: dspy.Predict, k: int) -> Found:
            embedder = dspy.Embedder(_embed, caching=False)
            knn = dspy.KNNFewShot(k, self.trainset, embedder, max_bootstrapped_demos=0, max_labeled_demos=k)
            return self._validated(f"KNNFewShot, the {k} nearest", knn.compile(program))

        few, *more = NEAREST
        typed = [(found(program, few), program) for program in _programs(self.tasks)]
        best, self.program = max(typed, key=lambda each: each[0].score)
        return [best, *(found(self.program, k) for k in more if k <= self.demos)]

    def random(self) -> Iterator[Found]:
        """The first has no examples. Candidates are independent, so they are compiled one by one."""
        search = dspy.BootstrapFewShotWithRandomSearch(
            num_candidate_programs=RANDOM_CANDIDATES, **self.options
        )
        for seed in range(ZERO_SHOT, RANDOM_CANDIDATES):
            if self.budget.is_spent:
                return
            with _using(self.tasks, self.budget.agent):
                program = search.compile(
                    self.program, trainset=self.trainset, valset=self.valset, restrict=[seed]
                )
            change = f"random search, {len(program.demos)} examples" if program.demos else "none"
            yield self._validated(change, program)

    def mipro(self) -> Iterator[Found]:
        """Its trials are as many as the calls pay for. A program of one step has no code to describe."""
        engine = Engine(self.budget.writer, self.tasks.seed)
        writer = dspy.LM("writer", engine=engine, max_tokens=WRITER_TOKENS, cache=False, num_retries=0)
        with _using(self.tasks, self.budget.agent):
            search = dspy.MIPROv2(
                prompt_model=writer, auto=None, num_candidates=MIPRO_CANDIDATES, **self.options
            )
            program = search.compile(
                self.program,
                trainset=self.trainset[: MIPRO_BATCHES * self.demos],
                valset=self.valset,
                num_trials=self.tasks.source.calls // len(self.valset) - 1,
                minibatch=False,
                program_aware_proposer=False,
                view_data_batch_size=self.demos,
                seed=self.tasks.seed + 1,
            )
        yield self._validated(f"MIPROv2, {len(program.demos)} examples", program)

    def _validated(self, change: str, program: dspy.Module) -> Found:
        answer = answering(self.tasks, program)
        score = fmean(self.tasks.score(task, answer(task, self.budget.agent)) for task in self.validation)
        print(f"  {change}: {score:.2f} on validation, after {self.budget.calls} calls", flush=True)
        return Found(score, change, program)


def _embed(texts: list[str]) -> np.ndarray:
    name = pinned(EMBEDDER)
    return np.array([embed(name, text) for text in texts])


def _using(tasks: TaskSet, model: Model) -> AbstractContextManager[None]:
    """The model is held to the JSON schema that DSPy makes of the signature."""
    most = tasks.source.max_tokens
    most += WRAPPER_TOKENS if _labels(tasks) else most  # It indents its examples' JSON.
    lm = dspy.LM("agent", engine=Engine(model, tasks.seed), max_tokens=most, cache=False, num_retries=0)
    return dspy.context(lm=lm, adapter=dspy.JSONAdapter())


def _programs(tasks: TaskSet) -> list[dspy.Predict]:
    """One for each type that the answer could be given. A typed tool call would allow no arguments."""
    kinds = [str, Literal[labels]] if (labels := _labels(tasks)) else [dict[str, Any]]
    fields = ({"task": (str, dspy.InputField()), "answer": (kind, dspy.OutputField())} for kind in kinds)
    return [dspy.Predict(dspy.Signature(each, tasks.source.prompt)) for each in fields]


def _labels(tasks: TaskSet) -> tuple[str, ...]:
    return tasks.domain.contract.choices if tasks.domain.contract else ()


def _examples(tasks: TaskSet, split: list[Task]) -> list[dspy.Example]:
    read = str if _labels(tasks) else json.loads
    return [dspy.Example(task=task.text, answer=read(task.answer)).with_inputs("task") for task in split]


def _text(answer: object) -> str:
    return as_text(to_jsonable_python(answer))
