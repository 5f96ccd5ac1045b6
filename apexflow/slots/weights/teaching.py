"""One attempt's training: gather the lessons, within its calls, and make a served model of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import TYPE_CHECKING

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Imprint, any_among
from apexflow.core.profile import Profile
from apexflow.core.progress import say, track
from apexflow.core.settings import Settings
from apexflow.core.task import Task
from apexflow.core.trace import Trace
from apexflow.core.values import as_text, derive_seed, digest, input_hash
from apexflow.core.weights import Weights
from apexflow.evaluation.agents.tuned import TunedModels
from apexflow.evaluation.domain import Domain, without_copies
from apexflow.evaluation.drawing import looked_up, runs_behind
from apexflow.evaluation.evaluator import Evaluation, Evaluator
from apexflow.evaluation.holdout import Holdout
from apexflow.evaluation.meter import Charges, alone
from apexflow.evaluation.result import Result
from apexflow.evaluation.run_traces import as_trace
from apexflow.models.lora import BATCH, steps_for
from apexflow.slots.model import SLOT as MODEL
from apexflow.slots.weights import SLOT
from apexflow.slots.weights.lessons import Lesson, of_task, of_trace
from apexflow.store.files import make_folder
from apexflow.store.selection import TracePool
from apexflow.store.store import Store

if TYPE_CHECKING:
    from apexflow.models.lora.packing import TokenTurn

RUN_SHARE, TRAIN_SHARE = 0.3, 0.25
"""Of an attempt's calls: for good runs to learn from, and for training, where a step counts as a call."""
GOOD_FROM = 0.8
"""A run that is only partly right would teach its mistakes."""
NEW_SHARE = 0.1
"""How much of the lessons must have changed for weights to be trained again."""
REMEMBERED = 10
"""Ticks."""


class NothingToTrain(Exception):
    """Its message is the attempt's reason."""


@dataclass(frozen=True)
class Teaching:
    """One model serves all domains, so it learns from all, and a tick's attempts arrive at the same one."""

    store: Store
    settings: Settings
    tuned: TunedModels
    holdout: Holdout
    evaluator: Evaluator
    domains: Mapping[str, Domain]
    pinned: Sequence[str]

    def __call__(self, evidence: Evidence) -> Weights | None:
        try:
            weights = self._weights(evidence.parent)
        except NothingToTrain as why:
            evidence.dropped.append(str(why))
            return None
        self.tuned.model(weights.model)
        return weights

    def _weights(self, parent: Profile) -> Weights:
        from apexflow.models.lora.merging import fetch_base

        name = self.tuned.base.name
        adapters = self.tuned.adapters
        meter = self.evaluator.meter
        base, lessons = fetch_base(name), self._lessons(parent)
        if len(lessons) < BATCH:
            raise NothingToTrain(f"Training takes {BATCH} good runs or answers, and has {len(lessons)}.")
        setting = digest(name, base.name, self.settings.weights.model_copy(update={"base": None}))
        imprints = tuple(each.imprint for each in lessons)
        if earlier := self._trained_before(parent, setting, imprints):
            raise NothingToTrain(f"There are too few new runs and answers since {earlier.model} was trained.")
        recipe = digest(setting, imprints)
        steps = steps_for(len(lessons), self.settings.weights.epochs)
        if steps > meter.left:
            raise NothingToTrain("No calls were left for training: raise `budget`.")

        def charge(done: int) -> None:
            meter.charge(Charges(paid=[f"{recipe} {step}" for step in range(done)]))

        with alone("training"):
            weights = next((each for each in adapters if each.recipe == recipe), None)
            if not weights or adapters.hash(recipe) != weights.sha256:
                self._train(base, lessons, adapters.folder / recipe, charge)
                sha256 = adapters.hash(recipe) or ""
                weights = Weights(
                    model=self.tuned.name_for(name, sha256), base=name, revision=base.name,
                    setting=setting, recipe=recipe, sha256=sha256, imprints=imprints,
                )  # fmt: skip
                adapters.add(weights)
        charge(steps)  # Trained now or before a kill, they cost the attempt the same.
        return weights

    def _lessons(self, parent: Profile) -> list[Lesson]:
        """Tasks come before traces. The order does not follow the tick, so that the same ones are chosen."""
        most = int(TRAIN_SHARE * self.evaluator.meter.limit) * BATCH // self.settings.weights.epochs
        tasks = [
            task
            for domain in self.domains.values()
            for task in without_copies(domain.train)
            if not self.holdout.quoted_in(
                "\n".join([task.described, *task.answers, *map(as_text, task.variables.values())])
            )
        ]
        tasks.sort(key=lambda task: task.hash)
        runs = self._good_runs(parent, tasks, most)
        # Their logged runs teach the calls too.
        unfit = looked_up(tasks, runs_behind(tasks, self._pool))
        known = [task for task in tasks if (task.answer and task not in unfit) or task.hash in runs]
        found = chain(
            (of_task(parent, task, runs.get(task.hash)) for task in known),
            (of_trace(parent, each) for each in self._traces(known, most) if not self._is_told(parent, each)),
        )
        gone, sealed = self.store.forgotten.hashes(), self.holdout.hashes
        fit = (
            each
            for each in filter(None, found)
            if not (any_among(each.sources, gone) or any(one.input_hash in sealed for one in each.sources))
        )
        if len(lessons := list(islice(fit, most + 1))) > most:
            say(f"The calls for `weights` pay for {most:,} tasks and traces. For more, raise `budget`.")
        return lessons[:most]

    def _is_told(self, parent: Profile, trace: Trace) -> bool:
        """Whether a system turn that its lesson keeps quotes a sealed task. `touches` reads no such turn."""
        kept = dropwhile(lambda each: each.role == "system" and not parent.own.variables, trace.messages)
        return any(self.holdout.quoted_in(each.text) for each in kept if each.role == "system")

    def _good_runs(self, parent: Profile, tasks: Sequence[Task], most: int) -> dict[str, Result]:
        """Another listed model's, or else the agent's own where a task has no answer. By the task's hash."""
        agent, teacher = self.settings.agent, parent
        if larger := next((name for name in agent.model_names if name != self.tuned.base.name), None):
            chosen = None if larger == agent.listed_model else larger
            teacher = parent.with_value(SLOT.name, None).with_value(MODEL.name, chosen)
        # With `exact`, a good run can only repeat the answer.
        taught = (task for task in tasks if larger and self.domains[task.domain].scorer.name != "exact")
        wanted = [task for task in tasks if not task.answer] + [task for task in taught if task.answer]
        evaluator, done = self.evaluator, list[Evaluation]()
        calls = evaluator.meter.part(min(int(RUN_SHARE * evaluator.meter.limit), evaluator.meter.left))
        # With one seed for every tick, the runs of earlier ticks are free, and each tick gets further.
        while batch := wanted[len(done) : most][: max(calls.left, 0) // evaluator.cost(teacher)]:
            done += evaluator.run(teacher, batch, derive_seed(self.settings.loop.seed, SLOT.name))
        return {
            each.task.hash: each.result
            for each in done
            if each.result and (each.score or 0) >= GOOD_FROM and not self.holdout.touches(as_trace(each))
        }

    @property
    def _pool(self) -> TracePool:
        return TracePool(self.store.traces, self.pinned, self.holdout.hashes, self.holdout.touches)

    def _traces(self, tasks: Sequence[Task], most: int) -> Iterator[Trace]:
        """Our own runs are left out, and so is any other that a task already stands for."""
        asked = {
            key for task in tasks if not task.from_trace for key in (input_hash(task.text), *task.logged_as)
        }
        seen = {task.from_trace for task in tasks}
        for choose in (self._pool.answered, self._pool.successes):
            for trace in choose(most + len(tasks), 0):
                if trace.source != "self" and trace.input_hash not in asked and trace.id not in seen:
                    seen.add(trace.id)
                    yield trace

    def _trained_before(self, parent: Profile, setting: str, imprints: Sequence[Imprint]) -> Weights | None:
        """The parent's, or any that were measured lately, unless a seal or `forget` has dropped them."""
        store, lessons = self.store, {each.lesson for each in imprints}
        attempts = (each for tick in islice(store.ticks(), REMEMBERED) for each in tick.attempts)
        tried = (each.candidate for each in attempts if each.slot == SLOT.name and each.gain)
        for profile in (parent, *map(store.profile, filter(None, tried))):
            weights: Weights | None = store.forgotten.taken_out_of(profile).value(SLOT.name)
            if (
                weights
                and weights.setting == setting
                and len(lessons ^ {each.lesson for each in weights.imprints}) < NEW_SHARE * len(lessons)
                and self.holdout.clean(profile, store.cited_traces(weights.imprints)).value(SLOT.name)
            ):
                return weights
        return None

    def _train(
        self, base: Path, lessons: Sequence[Lesson], folder: Path, charge: Callable[[int], None]
    ) -> None:
        from apexflow.models.lora.training import train

        if not (turns := self._as_tokens(base, lessons)):
            raise NothingToTrain("Every chat is longer than `max_tokens` under [weights].")
        make_folder(folder)
        settings, shown = self.settings.weights, 0
        with track(f"Training {self.tuned.base.name}", steps_for(len(turns), settings.epochs)) as advance:

            def on_step(done: int) -> None:
                nonlocal shown
                advance(done - shown)
                charge(shown := done)

            train(base, turns, settings, derive_seed(folder.name), folder, on_step)

    def _as_tokens(self, base: Path, lessons: Sequence[Lesson]) -> list[list["TokenTurn"]]:
        from apexflow.models.lora.layout import Layout

        most = self.settings.weights.max_tokens
        with self.tuned.untrained(base) as model, track("Laying out the chats", len(lessons)) as advance:
            layout, laid = Layout(model, base), []
            for lesson in lessons:
                laid.append([layout.turn(lesson.messages[: at + 1], lesson.tools) for at in lesson.replies])
                advance(1)
        fitting = [[turn for turn in each if len(turn.prompt) + len(turn.reply) <= most] for each in laid]
        if long := sum(map(len, laid)) - sum(map(len, fitting)):
            say(f"{long:,} replies are left out: their chats are beyond `max_tokens` under [weights].")
        return list(filter(None, fitting))
