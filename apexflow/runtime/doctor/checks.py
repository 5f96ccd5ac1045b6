"""The checks, in the order in which a run would meet each problem, and what they found, for people."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import computed_field

from apexflow.core.errors import ApexflowError, InputError
from apexflow.core.model import count_tokens
from apexflow.core.profile import Profile
from apexflow.core.redaction import redact
from apexflow.core.settings import FILE, Settings, read_settings
from apexflow.core.slot import needs_writer, slot_name, slot_named
from apexflow.core.spend import Spend, money_text
from apexflow.core.values import Value, added_later, count
from apexflow.evaluation.agents.agent import RunFailed, check_variables
from apexflow.evaluation.agents.choose import builtin_agent, outside_agent
from apexflow.evaluation.agents.tuned import tuned_models, with_weights
from apexflow.evaluation.compare import beside_expected
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.holdout import Holdout, sealed_note
from apexflow.evaluation.limit import HOW_TO_PRICE
from apexflow.evaluation.loading import read_domains
from apexflow.evaluation.scorers.agreement import agreement, vetted, with_judge
from apexflow.loop.checks.allowance import why_search_stops
from apexflow.loop.sharing import read_shared
from apexflow.models.embedder import embed, how_to_fetch, pinned
from apexflow.models.models import Models
from apexflow.releases.baseline import live_profile
from apexflow.releases.own_texts import read_own
from apexflow.report.page import Page
from apexflow.runtime.doctor.outlook import MODEST_POINTS, Outlook, Pace, outlook
from apexflow.runtime.doctor.trials import (
    NO_SUCH_MODEL,
    Sample,
    answers_on_any_model,
    try_agent,
    try_writer,
    until_one_scores,
)
from apexflow.runtime.opening import prepare_run
from apexflow.slots.examples.choosing import gather, what_repeats
from apexflow.store.store import Store

ALL_ZERO = (
    "If that answer is right, change `scorer` or `expected`, or what the agent returns as `output`. "
    "If it is wrong, the loop can start from here."
)
NO_EMBEDDER = (
    "they are found by the words that they share with a request. Where answers repeat, as yours do, "
    "setting `embedder` under [loop] often finds better ones"
)
IGNORES_MODEL = (
    f"Your agent answered a request for the model `{NO_SUCH_MODEL}`. Make sure that it calls the `model` "
    "that its request names, or else a cheaper model can be released that was never tested."
)


class Item(Value):
    name: str
    ok: bool
    detail: str
    warning: bool = added_later(default=False)
    """It is not ok, and yet a tick can run."""

    @property
    def failed(self) -> bool:
        return not (self.ok or self.warning)


class Diagnosis(Value):
    checks: tuple[Item, ...]
    outlook: Outlook | None
    """None while any check fails."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)


def diagnose(store: Store) -> Diagnosis:
    """A check is left out if it needs one that failed."""
    try:
        settings = read_settings(store.workspace)
    except ApexflowError as error:
        return Diagnosis(checks=(Item(name="settings", ok=False, detail=str(error)),), outlook=None)
    with Models(settings) as models:
        visit = Visit(store, settings, models, [Item(name="settings", ok=True, detail=f"{FILE} is valid")])
        found = visit.examine()
    return Diagnosis(checks=tuple(visit.checks), outlook=found)


@dataclass
class Visit:
    store: Store
    settings: Settings
    models: Models
    checks: list[Item]
    trials: list[Sample] = field(default_factory=list)

    def examine(self) -> Outlook | None:
        profile, domains = self._prompt(), self._domains()
        writer = self._writer(profile)
        self._sharing()
        self._embedders(profile)
        self._lack_of_embedder(domains)
        if profile is None or not self._variables(profile, domains):
            return None
        for domain in domains:
            self._agent(profile, domain)
        if not any(check.failed for check in self.checks):
            self._choice_of_model(profile, domains[0])
            with self._check("loop") as passed, prepare_run(self.store) as run:
                slots = ", ".join(map(slot_name, run.slots))
                passed(f"a budget of {self.settings.loop.budget:,} calls, for {slots}")
                slowest = max(self.trials, key=lambda trial: trial.seconds / trial.calls)
                runs = sum((trial.spent for trial in self.trials), Spend())
                self._max_cost(runs, writer)
                pace = Pace(
                    call=slowest.seconds / slowest.calls, calls_a_run=slowest.calls, runs=runs,
                    writer=writer, questions=len(needs_writer(self.settings.loop.slots)) or 1,
                )  # fmt: skip
                if self.checks[-1].ok:
                    return outlook(self.store, self.settings, domains, pace)
        return None

    def _max_cost(self, runs: Spend, writer: Spend) -> None:
        if (most := self.settings.loop.max_cost) is not None:
            with self._check("max_cost") as passed:
                if runs.unpriced or writer.unpriced:
                    raise InputError(f"It cannot count calls of unknown cost. {HOW_TO_PRICE}")
                passed(f"a run stops once it has spent {money_text(most)}")

    @contextmanager
    def _check(self, name: str) -> Iterator[Callable[[str], None]]:
        try:
            yield lambda detail: self.checks.append(Item(name=name, ok=True, detail=detail))
        except (ApexflowError, RunFailed) as error:
            self.checks.append(Item(name=name, ok=False, detail=str(error)))

    def _warn(self, name: str, detail: str) -> None:
        self.checks.append(Item(name=name, ok=False, warning=True, detail=detail))

    def _prompt(self) -> Profile | None:
        with self._check("prompt") as passed:
            own = read_own(self.store, self.settings)
            agent = self.settings.agent
            profile = live_profile(self.store, own)
            files = (agent.prompt, *agent.texts.values(), agent.tools)
            passed(f"{', '.join(filter(None, files))}, about {count_tokens(own.whole):,} tokens")
            return profile
        return None

    def _sharing(self) -> None:
        for source in self.settings.sharing.sources:
            with self._check(f"sharing from {source}") as passed:
                live = read_shared(self.store.workspace, source)
                found = [
                    count(len(entries), slot_named(slot).noun) for slot, entries in live.items() if entries
                ]
                passed(" and ".join(found) or "no rule or principle can be taken from there yet")

    def _embedders(self, profile: Profile | None) -> None:
        """The one that is set, and any other that the live release still uses."""
        with self._check("embedder") as passed:
            given = self.settings.loop.embedder
            live = profile.setup.embedders if profile else set()
            for name in sorted(live | {pinned(given)} if given else live):
                embed(name, "")
                when = "for the live release" if name in live else "once a release uses it"
                passed(f"production needs it {when}. {how_to_fetch(name)}")

    def _lack_of_embedder(self, domains: list[Domain]) -> None:
        loop = self.settings.loop
        pools = (gather(domain.train, (), None, loop.prompt_tokens) for domain in domains)
        if "examples" in loop.slots and not loop.embedder and any(map(what_repeats, pools)):
            self.checks.append(Item(name="examples", ok=True, detail=NO_EMBEDDER))

    def _variables(self, profile: Profile, domains: list[Domain]) -> bool:
        if not (domains and (names := ", ".join(profile.own.variables))):
            return True
        with self._check("variables") as passed:
            tasks = [task for domain in domains for task in domain.tasks]
            check_variables(profile.own, tasks, self.store.format_version(self.settings.production.format))
            unfilled = "no task gives `variables`, so these reach your agent unfilled"
            passed(f"{'each task fills in' if tasks[0].variables else unfilled}: {names}")
            return True
        return False

    def _domains(self) -> list[Domain]:
        with self._check(f"tasks of {', '.join(self.settings.domain_settings)}"):
            domains = read_domains(self.store, self.settings)
            for domain in domains:
                sizes = ", ".join(f"{len(tasks):,} {split}" for split, tasks in domain.splits())
                self.checks.append(
                    Item(name=f"tasks of {domain.name}", ok=True, detail=". ".join([sizes, *domain.notes]))
                )
                for warning in domain.warnings:
                    self._warn(f"tasks of {domain.name}", warning)
            if advice := why_search_stops(self.store, self.settings):
                self._warn("exam", advice)
            if note := sealed_note(self.store.traces, Holdout([d.for_holdout for d in domains])):
                self.checks.append(Item(name="traces", ok=True, detail=note))
            return domains
        return []

    def _writer(self, profile: Profile | None) -> Spend:
        if slots := needs_writer(self.settings.loop.slots):
            with self._check("writer") as passed:
                given = self.settings.model
                prompt = profile.prompt if profile else ""
                model = self.models.writer()
                used = try_writer(model, prompt, slots, loads=not (given.url or given.command))
                reasoning = f", {used.reasoning_tokens:,} of them reasoning" if used.reasoning_tokens else ""
                passed(
                    f"{given.name} answered as a tick needs in {used.seconds:.1f} s; it read "
                    f"{used.input_tokens:,} tokens and wrote {used.output_tokens:,}{reasoning}; "
                    f"its context is taken to be {model.context:,}"
                )
                return used.at(model.price)
        return Spend()

    def _agent(self, profile: Profile, domain: Domain) -> None:
        settings = self.settings
        with self._check(f"agent on {domain.name}") as passed:
            agent = outside_agent(self.store.workspace, settings) or builtin_agent(
                self.models.agent(profile.setup.model), settings, [domain]
            )
            trial = try_agent(
                with_weights(agent, tuned_models(self.store, settings, self.models)), profile, domain
            )
            example = redact(trial.results[0].output)
            passed(f"{settings.agent_name}: {trial.seconds:.2f} s a run; it answered {example!r:.80}")
            self._scorer(profile, domain, trial)

    def _choice_of_model(self, profile: Profile, domain: Domain) -> None:
        agent = self.settings.agent.models[1:] and outside_agent(self.store.workspace, self.settings)
        if agent and answers_on_any_model(agent, profile, domain.train[0]):
            self._warn("models", IGNORES_MODEL)

    def _scorer(self, profile: Profile, domain: Domain, trial: Sample) -> None:
        with self._check(f"scorer of {domain.name}") as passed:
            domain = with_judge(self.settings, self.models, domain)
            scores, scored = until_one_scores(profile, domain, trial)
            self.trials.append(scored)
            name = self.settings.domain_settings[domain.name].scorer
            worst = scores.index(min(scores))
            detail = f"{name} gave the trial runs {', '.join(f'{score:.2g}' for score in scores)}. "
            detail += beside_expected(trial.tasks[worst], trial.results[worst])
            if any(scores):
                passed(detail)
            else:
                self._warn(f"scorer of {domain.name}", f"{detail} {ALL_ZERO}")
            with self._check(f"judge of {domain.name}") as agreed:
                if found := agreement(self.store, self.settings, domain):
                    agreed(vetted(self.settings, domain.name, found))


def doctor_page(diagnosis: Diagnosis) -> Page:
    width = max(len(check.name) for check in diagnosis.checks)
    lines: Page = [
        f"{_status(check):<4}  {check.name:<{width}}  {' '.join(check.detail.split())}"
        for check in diagnosis.checks
    ]
    if not (found := diagnosis.outlook):
        failed = sum(check.failed for check in diagnosis.checks)
        return [
            *lines,
            "",
            f"{count(failed, 'check')} failed. Put that right, and run `apexflow doctor` again.",
        ]
    then = "Next" if diagnosis.ok else "Read the warning above before you go on. Then"
    return [*lines, "", _time(found), _cost(found), _gain(found), f"{then}: `apexflow improve`."]


def _status(check: Item) -> str:
    return "FAIL" if check.failed else "WARN" if check.warning else "ok"


def _time(found: Outlook) -> str:
    return (
        f"At this pace a tick takes about {_duration(found.tick_seconds)} ({found.tick_calls:,} calls), or "
        f"{_duration(found.tick_seconds_at_most)} if it spends its whole budget. "
        "Examples lengthen the prompt, and slow a model on a CPU."
    )


def _cost(found: Outlook) -> str:
    tokens = f"It takes about {found.tick_tokens:,} tokens. " if found.tick_tokens else ""
    if found.tick_money is None or found.tick_money_at_most is None:
        return f"{tokens}What it costs is unknown. {HOW_TO_PRICE}"
    gaps = f" That leaves out {' and '.join(found.unpriced)}, at no known price." if found.unpriced else ""
    return (
        f"{tokens}It costs about {money_text(found.tick_money)}, or {money_text(found.tick_money_at_most)} "
        f"with its whole budget, and more once it tries longer prompts.{gaps}"
    )


def _gain(found: Outlook) -> str:
    exam = f"{found.exam_tasks:,} independent tasks"
    points = found.detectable_points
    gain = f"With the exam's {exam}, a gain of about {points:.0f} points is released four times in five."
    if found.too_small:
        gain = f"Warning: the exam is too small. {gain} Few changes gain that much."
    if points <= MODEST_POINTS + 1:
        return gain
    more = (
        "a larger `budget`"
        if 2 * found.exam_tasks >= found.tasks_for_10_points
        else f"about {found.tasks_for_10_points:,} tasks in all"
    )
    return f"{gain} To find {MODEST_POINTS} points takes {more}."


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
