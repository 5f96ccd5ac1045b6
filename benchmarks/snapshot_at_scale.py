"""The time of a snapshot over 1,000 and over 100,000 made-up attempts.

python -m benchmarks.snapshot_at_scale
"""

import timeit
from tempfile import TemporaryDirectory

from apexflow import Store
from apexflow.core.records import Attempt, Gain, Tick, Verdict
from apexflow.core.settings.loop import LoopSettings
from apexflow.core.state import Events
from apexflow.loop.snapshot import snapshot

SIZES, DOMAINS = (1_000, 100_000), 5
SLOTS = LoopSettings().slots
GAIN = Gain(points=3, low=-1, high=7, tasks=100, before=0.5, after=0.53)


def tick(number: int) -> Tick:
    attempts = tuple(
        Attempt(
            tick=number, slot=slot, domain=f"domain-{domain}", verdict=Verdict.ADOPT, reason="better",
            cost=100, gain=GAIN, candidate=f"{number}-{slot}-{domain}",
        )
        for slot in SLOTS
        for domain in range(DOMAINS)
    )  # fmt: skip
    return Tick(
        number=number, targets=[*SLOTS], why={}, budgets={}, attempts=attempts, checks=(), gate=None,
        unexamined=[], cost=2000, budget_after={}, actions={}, working="", live=0,
    )  # fmt: skip


def seconds(size: int) -> float:
    with TemporaryDirectory() as folder:
        store = Store(folder)
        with store.writing():
            for number in range(1, size // (len(SLOTS) * DOMAINS) + 1):
                store.commit(Events(tick=tick(number)))
        assert snapshot(store).attempts == size
        return min(timeit.repeat(lambda: snapshot(Store(folder)), number=1, repeat=30))


if __name__ == "__main__":
    few, many = map(seconds, SIZES)
    print(f"{SIZES[0]:,}: {few * 1000:.1f} ms. {SIZES[1]:,}: {many * 1000:.1f} ms. Ratio: {many / few:.2f}.")
