"""GEPA as its docs advise: the strongest model reflects, at temperature 1, on feedback in words."""

import itertools
from types import SimpleNamespace
from typing import Any

import gepa
from gepa.adapters.default_adapter.default_adapter import EvaluationResult

from apexflow.core.model import chat_tokens
from apexflow.core.profile import Profile
from apexflow.core.values import derive_seed
from benchmarks.peers.counting import Budget, Guess
from benchmarks.peers.ours import answering
from benchmarks.peers.sets import TaskSet

WRITER_TOKENS = 1000


def optimise(tasks: TaskSet, budget: Budget) -> Guess:
    seeds = itertools.count()

    def reflect(prompt: str) -> str:
        messages, seed = [{"role": "user", "content": prompt}], derive_seed(tasks.seed, next(seeds))
        room = max(min(WRITER_TOKENS, budget.writer.context - chat_tokens(messages)), 1)
        return budget.writer.chat(messages, max_tokens=room, temperature=1.0, seed=seed).text

    def evaluate(data: dict[str, Any], output: str) -> EvaluationResult:
        score = tasks.score(data["task"], output)
        verdict = "Right." if score == 1 else "Wrong."
        return EvaluationResult(score, f"{verdict} The whole reply should be: {data['answer']}")

    train, validation = (
        [{"input": task.text, "answer": task.answer, "task": task} for task in split]
        for split in tasks.for_peers()
    )
    result = gepa.optimize(
        seed_candidate={"system_prompt": tasks.source.prompt},
        trainset=train,
        valset=validation,
        task_lm=lambda messages: budget.agent.chat(messages, max_tokens=tasks.source.max_tokens).text,
        evaluator=evaluate,
        reflection_lm=reflect,
        stop_callbacks=lambda _: budget.is_spent,
        max_metric_calls=10 * tasks.source.calls,  # Repeats are free, and could otherwise go on for ever.
        logger=SimpleNamespace(log=lambda _: None),
        seed=tasks.seed,
    )
    scores = result.val_aggregate_scores
    if max(scores) == scores[0]:
        return Guess(answering(tasks, Profile(prompt=tasks.source.prompt)))
    answer = answering(tasks, Profile(prompt=result.best_candidate["system_prompt"]))
    return Guess(answer, "a new prompt", 100 * (max(scores) - scores[0]))
