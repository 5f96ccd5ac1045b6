"""A simulation: how often is a cheaper model released under a margin of 5 points?

    python -m benchmarks.margin [--seed N] [--scale SHARE] [ROW...]

The models are simulated. All else is the product's own tick, with its record kept in memory.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

from apexflow.core.profile import Profile
from apexflow.core.settings import Settings
from apexflow.core.spend import Spend
from apexflow.core.task import Task
from apexflow.core.texts import Texts
from apexflow.evaluation.domain import Domain
from apexflow.evaluation.meter import Charges, Meter
from apexflow.evaluation.result import Result
from apexflow.evaluation.scorers.scorer import SCORERS
from apexflow.evaluation.splits import split_domains
from apexflow.loop.plan import Stop
from apexflow.loop.run import Run
from apexflow.loop.runner import Runner
from apexflow.loop.steps import Steps
from apexflow.loop.tick import run_tick
from apexflow.releases import watching
from apexflow.tuning.slots import NumberSlots
from benchmarks import releases
from benchmarks.memory_store import MemoryStore

MARGIN, RIGHT = 5, 0.8


class Choice(NamedTuple):
    runs: int
    losses: tuple[float, ...]
    """In points, of each further model against the first. Each costs a tenth of the one before."""
    alike: bool = False
    ticks: int = 10


ROWS = {
    "as good": Choice(50, (0,)),
    "as good, alike": Choice(50, (0,), alike=True),
    "loses 5.1": Choice(100, (5.1,)),
    "loses 5.1, alike": Choice(100, (5.1,), alike=True),
    "loses 2, 4, 6 and 8": Choice(50, (2, 4, 6, 8), ticks=20),
    "loses 2, 4, 6 and 8, alike": Choice(50, (2, 4, 6, 8), alike=True, ticks=20),
}


class Models(releases.Agent):
    """Where they answer `alike`, each further model draws a fifth of the tasks afresh, and loses on those."""

    def __init__(self, choice: Choice, seed: int) -> None:
        super().__init__(releases.Row(1, 1), seed)
        self.alike, self.losses = choice.alike, {None: 0} | {f"m{n}": x for n, x in enumerate(choice.losses)}
        self.results = {
            model: [Result(output="", score=s, spent=Spend.of_call(money=0.1**n)) for s in (0, 1)]
            for n, model in enumerate(self.losses)
        }

    def run(self, profile: Profile, task: Task, seed: int, meter: Meter) -> Result:
        self.calls += 1
        meter.charge(Charges(paid=[self.calls]))
        loss = self.losses[model := profile.setup.model] / 100
        if not self.alike:
            return self.results[model][self.draw.random() < RIGHT - loss]
        own, first = self.luck([model] if model else [], task.id), self.luck([], task.id)
        return self.results[model][own < RIGHT - (own != first) * loss / releases.REDRAWN]


def one_run(choice: Choice, seed: int) -> tuple[list[float], int]:
    """The true loss of each model that went live, and the calls."""
    agent, lost = Models(choice, seed), []
    settings = Settings(
        agent={"models": ["first", *filter(None, agent.losses)]},
        loop={"slots": ["model"], "margin": MARGIN, "seed": seed},
        production={"format": 3},
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(Runner, "record", lambda *_: {}),
        patch.object(watching, "watch", lambda *_: None),  # There is no production, and so no trace of it.
    ):
        store = MemoryStore(folder)
        splits = split_domains({"main": [agent.tasks()]}, store)["main"].tasks.values()
        domain = Domain("main", SCORERS["score"], *splits)
        run = Run(store, settings, Texts("Answer."), [domain], ("model",), agent, NumberSlots(store))
        while store.state().ticks < choice.ticks or releases.has_open_look(run):
            span = run.planner.open_range(1)
            if isinstance(tick := run_tick(run, span, span.first, Steps()), Stop):
                break
            if tick.release:
                lost.append(agent.losses[store.profile(tick.working).setup.model])
                if not choice.losses[1:]:
                    break
            store.cache.clear()
    return lost, agent.calls


def main() -> None:
    chosen = releases.chosen_rows(ROWS, seed=2027)
    print("| The cheaper model | Runs | Released; mean calls | Released beyond the margin |")
    print("|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for name, seeds in chosen:
            found = list(pool.map(partial(one_run, ROWS[name]), seeds))
            released = releases.share([(bool(lost), calls) for lost, calls in found])
            beyond = releases.share([(max(lost, default=0) > MARGIN, 0) for lost, _ in found])
            print(f"| {name} | {len(seeds)} | {released} | {beyond.partition(';')[0]} |", flush=True)


if __name__ == "__main__":
    main()
