"""GEPA, with its defaults, and feedback that gives the right answer."""

import itertools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import gepa
from gepa.adapters.default_adapter.default_adapter import EvaluationResult

from apexflow.core.profile import Profile
from apexflow.core.values import derive_seed
from benchmarks.peers.counting import Counted, Guess
from benchmarks.peers.ours import answering
from benchmarks.peers.sets import TaskSet

WRITER_TOKENS = 400


def optimise(tasks: TaskSet, model: Counted) -> Iterator[Guess]:
    """It may finish the round in which its calls run out."""
    seeds, found_at = itertools.count(), {}

    def reflect(prompt: str) -> str:
        seed = derive_seed(tasks.seed, next(seeds))
        messages = [{"role": "user", "content": prompt}]
        return model.chat(messages, max_tokens=WRITER_TOKENS, temperature=1.0, seed=seed).text

    def evaluate(data: dict[str, Any], output: str) -> EvaluationResult:
        score = tasks.score(data["task"], output)
        verdict = "Right." if score == 1 else f"Wrong: it scores {score:.2f}."
        return EvaluationResult(score, f"{verdict} The whole reply should be: {data['answer']}")

    def validated(event: dict[str, Any]) -> None:
        found_at[event["candidate_idx"]] = model.calls

    train, validation = (
        [{"input": task.text, "answer": task.answer, "task": task} for task in split]
        for split in tasks.for_peers()
    )
    result = gepa.optimize(
        seed_candidate={"system_prompt": tasks.source.prompt},
        trainset=train,
        valset=validation,
        task_lm=lambda messages: model.chat(messages, max_tokens=tasks.source.max_tokens).text,
        evaluator=evaluate,
        reflection_lm=reflect,
        stop_callbacks=lambda _: model.calls >= tasks.source.calls,
        max_metric_calls=10 * tasks.source.calls,  # Repeats are free, and could otherwise go on for ever.
        callbacks=[SimpleNamespace(on_valset_evaluated=validated)],
        logger=SimpleNamespace(log=lambda _: None),
        seed=tasks.seed,
    )
    scores = result.val_aggregate_scores
    yield Guess(answering(tasks, Profile(prompt=tasks.source.prompt)))
    for at, candidate in enumerate(result.candidates):
        if at and scores[at] > max(scores[:at]):
            answer = answering(tasks, Profile(prompt=candidate["system_prompt"]))
            yield Guess(answer, found_at[at], 100 * (scores[at] - scores[0]), "a new prompt")
