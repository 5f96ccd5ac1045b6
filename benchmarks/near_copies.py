"""How the search for near-copies grows with the tasks, on made-up text.

    python -m benchmarks.near_copies

A trace is compared with the tasks only when it is about to be read, so the number of stored traces does not
matter. The second figure shows what a million would take all the same.
"""

import random
import time
from itertools import accumulate

from apexflow.evaluation.copies import Copies, Text

LOOKUPS = 5000


def seconds(count: int) -> tuple[float, float, float]:
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=draw.randint(2, 9))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    texts = [" ".join(draw.choices(words, cum_weights=weights, k=12)) for _ in range(count)]
    began = time.process_time()
    copies = Copies([Text(text, str(draw.randrange(20)), "main") for text in texts])
    built = time.process_time()
    found = sum(at in set(copies.of(f"Customer: {texts[at][:20]}x{texts[at][21:]}")) for at in range(LOOKUPS))
    return built - began, (time.process_time() - built) / LOOKUPS, found / LOOKUPS


if __name__ == "__main__":
    small, large = seconds(10_000), seconds(100_000)
    print(f"100,000 tasks: {large[0]:.0f} s, {large[0] / small[0]:.1f} times the time of 10,000")
    print(f"One trace against them: {1000 * large[1]:.2f} ms, {large[1] / small[1]:.1f} times")
    print(f"Copies found: {large[2]:.1%}")
